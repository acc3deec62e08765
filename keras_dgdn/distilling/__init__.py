"""Training a small DGDN on pixels to answer as another model does."""
