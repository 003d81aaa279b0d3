"""What `irl` and `agents` share: optimiser, likelihood loss, checkpoints, logs and ranks."""
