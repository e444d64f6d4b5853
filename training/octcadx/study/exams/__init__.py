"""The store's tables for exams, with a module for each subject. `clinic` holds no SQL of its own.

A function that takes `sql` runs within the caller's transaction or snapshot. One that takes a
`database` is a single read.
"""
