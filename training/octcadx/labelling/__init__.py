"""Active learning: cached patch features, the live model, and the choice of what to label next."""
