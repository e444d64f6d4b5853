"""Evaluation of models on test patients: metrics, tuning, reader studies and reports."""
