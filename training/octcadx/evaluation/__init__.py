"""Figures on test patients."""
