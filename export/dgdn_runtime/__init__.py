"""Serve a keras-dgdn ONNX file with NumPy, image decoders and ONNX Runtime alone."""

from dgdn_runtime.errors import DeviceError, InputError
from dgdn_runtime.predictor import Prediction
from dgdn_runtime.served import ServedModel, load

__all__ = ["DeviceError", "InputError", "Prediction", "ServedModel", "load"]
