"""The batched core, and its Gymnasium and SB3 faces."""
