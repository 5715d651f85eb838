"""Families, joint distributions and the quantities derived from them. It knows no spec."""
