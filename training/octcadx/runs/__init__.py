"""What a training run is to do: its configuration and the table of methods. It needs no torch."""
