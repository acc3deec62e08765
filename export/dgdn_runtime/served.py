"""An ONNX file, loaded for serving."""

import os
from pathlib import Path

import numpy as np

from dgdn_runtime.errors import DeviceError, InputError, ModelError
from dgdn_runtime.manifest import MANIFEST
from dgdn_runtime.metadata import Metadata
from dgdn_runtime.predictor import Predictor
from dgdn_runtime.session import device_of, open_session


class ServedModel(Predictor):
    """An exported model in ONNX Runtime, made by `load`. Several threads may call it at once."""

    def __init__(self, graph: bytes, name: str, device: str, threads: int | None) -> None:
        self._session = open_session(graph, name, device, threads)
        self.properties: dict[str, str] = self._session.get_modelmeta().custom_metadata_map
        super().__init__(Metadata.from_properties(self.properties, name))
        self._outputs = [output.name for output in self._session.get_outputs()]
        self.has_novelty, self.has_heat = "novelty" in self._outputs, "heat" in self._outputs
        self.name, scale = name, self.metadata.preprocessing
        kind = "tensor(uint8)" if scale.dtype == "uint8" else "tensor(float)"
        inputs = [(each.name, each.type, *each.shape[1:]) for each in self._session.get_inputs()]
        resizes = self._session.get_modelmeta().graph_name == self.metadata.graph_name
        sides = ("height", "width") if resizes else self.image_shape[:2]
        if inputs != [("image", kind, *sides, self.image_shape[2])]:
            raise ModelError(
                f"{name} is damaged: its input does not fit its metadata. Copy or export it again."
            )

    @property
    def device(self) -> str:
        """Where the model really runs: "cpu" or "cuda"."""
        return device_of(self._session)

    def compute(self, batch: np.ndarray) -> dict[str, np.ndarray]:
        try:
            return dict(zip(self._outputs, self._session.run(None, {"image": batch}), strict=True))
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            kind = ModelError if self.device == "cpu" else DeviceError
            raise kind(f"{self.name} does not run: {str(error).strip()}") from None


def load(
    path: str | os.PathLike[str], device: str = "cpu", *, threads: int | None = None
) -> ServedModel:
    """Open an ONNX file that keras-dgdn exported, or a preset's.

    Args:
        path: The file; or a preset's name, folder or address.
        device: `"cpu"` or `"cuda"`. If CUDA cannot be used, `DeviceError` says why.
        threads: How many CPU threads one inference may use. By default, one per core.
    """
    if not os.path.isfile(path) or Path(path).name == MANIFEST:
        from dgdn_runtime import (
            presets,  # Only a preset needs its network code, which loads slowly.
        )

        if not presets.is_model_file(path):
            path = presets.find(path, "an ONNX model, or ").require_onnx()
    try:
        graph = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"Expected an ONNX model at {path}. Found: {error.strerror}.") from None
    return ServedModel(graph, os.fspath(path), device, threads)
