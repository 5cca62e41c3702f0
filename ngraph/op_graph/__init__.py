"""The op graph: named axes, ops, effects and derivatives."""
