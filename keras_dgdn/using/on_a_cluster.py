"""Predicting with an ONNX file on the workers of a cluster."""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dgdn_runtime import InputError, ServedModel
from dgdn_runtime.predictor import Predictor
from keras_dgdn.features import cluster


class _Shared(Predictor):
    def __init__(self, served: ServedModel, workers: cluster.Cluster) -> None:
        super().__init__(served.metadata)
        self.has_novelty, self.has_heat, self.name = (
            served.has_novelty,
            served.has_heat,
            served.name,
        )
        self._run = workers.running(self.name, Path(self.name).read_bytes)
        # Several batches are decoded ahead, so each is smaller than the workers could take.
        self.batch_size = workers.batch(8 * math.prod(self.image_shape))

    def compute(self, batch: np.ndarray) -> dict[str, np.ndarray]:
        return self._run(batch)


@contextlib.contextmanager
def shared(predictor: Predictor, address: str | None) -> Iterator[Predictor]:
    """Yield a predictor that answers as this one does, on the cluster at any address."""
    if address is not None and not (
        isinstance(predictor, ServedModel) and predictor.device == "cpu"
    ):
        raise InputError("Expected an .onnx file, and no --device, with --cluster.")
    with cluster.connected(address) as workers:
        yield _Shared(predictor, workers) if workers else predictor  # type: ignore[arg-type]
