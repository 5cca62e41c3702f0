"""Ops that are built on sorts and scatters: searches, quantiles and updates."""
