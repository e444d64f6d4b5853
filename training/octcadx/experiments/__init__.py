"""Comparisons of training methods over a grid of runs, for `octcadx compare`."""
