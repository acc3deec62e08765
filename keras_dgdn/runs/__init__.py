"""A run's folder, and the order of the stages that fill it."""
