"""Comparing methods over a grid of runs."""
