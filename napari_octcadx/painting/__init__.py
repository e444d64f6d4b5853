"""Painting masks."""
