"""Choosing the images that are most worth labelling, with a model that follows each label."""
