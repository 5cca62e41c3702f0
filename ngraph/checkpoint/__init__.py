"""Checkpoints: `.npz` or `.safetensors` files of variables, optimizer state and random state."""

from ngraph.checkpoint.reader import CheckpointError
from ngraph.checkpoint.saver import Saver, SaverFile
from ngraph.checkpoint.tree import load, save

__all__ = ["CheckpointError", "Saver", "SaverFile", "load", "save"]
