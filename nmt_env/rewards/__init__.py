"""Loading a reward and paying it."""
