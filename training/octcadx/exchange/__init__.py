"""Importing and exporting scans, labels, masks and models."""
