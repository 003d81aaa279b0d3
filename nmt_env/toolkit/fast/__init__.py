"""CPU kernels and hand-stepped decoders. Each is tested against a plain twin."""
