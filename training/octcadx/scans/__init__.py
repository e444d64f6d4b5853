"""Files to volumes; names to patient and clock position."""
