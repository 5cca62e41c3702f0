"""The native back end."""
