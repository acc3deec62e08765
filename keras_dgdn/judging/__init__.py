"""From answers for images that a model did not learn from, to estimates and thresholds."""
