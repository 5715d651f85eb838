"""A plan at work in a block of cells: its posteriors, and the values of its columns."""
