"""Labelling patches: queues, suggestions and the gallery."""
