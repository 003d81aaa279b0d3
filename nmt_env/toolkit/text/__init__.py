"""Corpora, vocabularies and metrics. Nothing here imports torch."""
