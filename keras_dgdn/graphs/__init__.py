"""From a model to a verified ONNX file."""


class ExportError(RuntimeError):
    """An export was refused, and no file was written."""
