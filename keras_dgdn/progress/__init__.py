"""What a long job tells its caller, and how that is shown."""
