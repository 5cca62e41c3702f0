"""What the layers without weights compute. `ngraph.nn.functional` has the public names."""
