"""The open study, the mode, background jobs and the current scan."""
