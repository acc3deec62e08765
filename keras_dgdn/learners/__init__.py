"""The ways in which a run gets its model."""
