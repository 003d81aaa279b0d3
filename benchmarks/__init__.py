"""Studies and timings behind the figures in docs/. Run each with `python -m benchmarks.NAME`."""
