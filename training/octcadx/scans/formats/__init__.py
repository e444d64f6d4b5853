"""A module to a file format. Its `read` gives a `Volume`, or raises an error with the cause."""
