"""Every cell of a sweep, a block at a time, and the searches between its points."""
