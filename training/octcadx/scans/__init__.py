"""Reading files as volumes and masks, and reading the patient and position from their names."""
