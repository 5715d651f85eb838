"""A spec checked and compiled once: names resolved, formulas parsed, data read."""
