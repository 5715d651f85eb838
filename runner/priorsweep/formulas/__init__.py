"""The formula language: parsed by a small parser of its own, evaluated over arrays."""
