"""Exact Bayesian analyses from a declarative spec."""
