"""Comparing, evaluating and tuning models, and reader studies."""
