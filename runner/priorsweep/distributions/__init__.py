"""Distributions of one quantity, each holding its parameters for a whole array of cells."""
