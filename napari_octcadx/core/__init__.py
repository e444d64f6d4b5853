"""The state that every tab shares: the study, the current scan, the mode and background jobs."""
