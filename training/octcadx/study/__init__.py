"""The store: scans, patients, labels, runs, models and predictions."""
