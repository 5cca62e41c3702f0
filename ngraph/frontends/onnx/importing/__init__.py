"""The importer: a file is read, parsed into a `Graph`, and interpreted while it is traced."""
