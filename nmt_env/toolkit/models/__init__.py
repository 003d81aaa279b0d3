"""Encoder-decoders behind one interface, and the folders that store them."""
