"""Figures: described as plain records, then drawn as SVG."""
