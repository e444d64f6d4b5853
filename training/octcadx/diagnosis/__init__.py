"""From class probabilities to a heat matrix and a verdict."""
