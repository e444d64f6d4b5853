"""Labelling that learns as it goes: cached features, the live model, and what to label next."""
