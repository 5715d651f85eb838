"""The searches between the points of a range, for extremes and tipping points."""
