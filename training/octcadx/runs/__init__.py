"""A training run's configuration, and the table of pre-training methods. It needs no torch."""
