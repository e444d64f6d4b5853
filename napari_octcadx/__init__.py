"""The napari plugin. It never imports torch, and its import is light."""
