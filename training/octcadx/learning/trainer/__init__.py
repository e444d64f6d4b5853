"""The trainer and its training loop, with the schedule, checkpoints and progress reports."""
