"""The path from scans to batches: tile extraction, the dataset and augmentations."""
