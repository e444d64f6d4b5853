"""Imports and exports scans, labels, masks and models."""
