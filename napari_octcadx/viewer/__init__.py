"""napari's layers, the keyboard shortcuts, the heat matrix and the verdict banner."""
