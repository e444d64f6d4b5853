"""Keeps test patients out of training: duplicates, leakage checks and the training set."""
