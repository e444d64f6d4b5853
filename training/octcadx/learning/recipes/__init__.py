"""Every setting of a run, and where each comes from."""
