"""Turning images into features, with a pretrained network or without one, and keeping them."""
