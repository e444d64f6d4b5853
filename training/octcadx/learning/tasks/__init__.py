"""The base class of training tasks, and the supervised tasks."""
