"""Serve a keras-dgdn ONNX file with NumPy, image decoders and ONNX Runtime alone."""

from dgdn_runtime.errors import DeviceError, InputError
from dgdn_runtime.hosting import serve
from dgdn_runtime.predictor import Prediction
from dgdn_runtime.regions import Region
from dgdn_runtime.served import ServedModel, load
from dgdn_runtime.tally import Tally

__all__ = [
    "DeviceError",
    "InputError",
    "Prediction",
    "Region",
    "ServedModel",
    "Tally",
    "load",
    "serve",
]
