"""Scoring and training as jobs, in this process or in a worker."""
