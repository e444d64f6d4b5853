"""The study's store. All of the project's SQL is in this package."""
