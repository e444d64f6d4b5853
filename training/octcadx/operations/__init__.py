"""What the window and the commands call: score, segment, train, suggest and ingest."""
