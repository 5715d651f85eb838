"""What plugins provide and the core consumes. Plugins import these from `priorsweep.plugin`."""
