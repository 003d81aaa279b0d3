"""Ordinary translation machinery. It knows nothing of rewards or RL."""
