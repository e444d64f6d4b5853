"""Image processing that needs no network: texture, scan quality, the patch grid and tiles."""
