"""Training programs, each short enough to copy and change."""
