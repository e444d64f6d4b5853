"""From scans to batches: tile extraction, the dataset and augmentations."""
