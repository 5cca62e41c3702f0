"""The parts of gpu_check.py. They need only the standard library and pip."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
