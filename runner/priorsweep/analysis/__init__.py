"""A plan at work in a block of cells: its beliefs, and the values of its columns."""
