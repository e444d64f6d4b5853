"""Backups, the journal and the second disk, and restoring a damaged study from them."""
