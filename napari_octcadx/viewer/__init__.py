"""What draws the current scan: napari's layers and the heat matrix."""
