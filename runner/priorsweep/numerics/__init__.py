"""Numerical methods: arrays in, arrays out. Cells lie on the last axes, nodes on the first."""
