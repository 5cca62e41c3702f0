"""Ops that pick elements by computed positions."""
