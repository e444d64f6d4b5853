"""One module for each file format. Its `read` returns a `Volume`, or raises with the cause."""
