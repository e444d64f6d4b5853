"""What lets a study outlive damage: the journal, the second disk, and restoring."""
