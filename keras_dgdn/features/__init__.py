"""Frozen pretrained networks, whose feature maps a DGDN models in place of pixels."""
