"""Beam search, sampling, and scoring of given paths."""
