"""From an op graph to the tensor IR, and from there to the kernel IR."""
