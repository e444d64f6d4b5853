"""Running stored networks: scoring, segmenting and feature extraction."""
