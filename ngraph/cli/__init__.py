"""The `ngraph` command and its recipes."""
