"""Times training steps against JAX, PyTorch and PyTensor. See `python tools/bench --help`."""
