"""From a spec to its Results."""
