"""Making and rewriting ONNX graphs. Nothing here knows of the models."""
