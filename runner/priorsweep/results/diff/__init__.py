"""The difference between two runs."""
