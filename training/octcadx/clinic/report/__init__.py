"""An exam's PDF report, and the table of all results."""
