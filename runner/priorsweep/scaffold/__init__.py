"""What helps a project to start: specs, workflows, plugin packages and the schema."""
