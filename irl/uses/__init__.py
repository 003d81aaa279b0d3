"""What a reward is good for on its own."""
