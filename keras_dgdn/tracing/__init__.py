"""Computing a formula in NumPy or writing it as an ONNX graph. Nothing here knows of the models."""
