"""Tables: PyArrow reads their cells, and this package decides what they mean."""
