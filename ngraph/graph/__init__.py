"""The op graph: ops, axes, storage, effects and traces, and its lowering to the tensor IR."""
