"""The layers, by job. `ngraph.frontends.neon.layer` is their public home."""
