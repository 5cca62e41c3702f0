"""The one library of ops. Each has its axis, dtype, derivative and lowering rules together."""
