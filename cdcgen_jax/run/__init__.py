"""The run folder: its record, lock, checkpoints and logs."""
