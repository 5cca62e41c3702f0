"""Checkpoints: `.npz` files of variables, optimizer state and random state."""

from ngraph.checkpoint.archive import CheckpointError
from ngraph.checkpoint.saver import Saver, SaverFile
from ngraph.checkpoint.tree import load, save

__all__ = ["CheckpointError", "Saver", "SaverFile", "load", "save"]
