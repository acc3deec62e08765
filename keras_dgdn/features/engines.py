"""Running a backbone: as an ONNX graph on a CPU, or in Keras on a GPU."""

import abc
import functools
import os
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import onnx

from dgdn_runtime.preprocessing import Preprocessing
from dgdn_runtime.session import open_session
from keras_dgdn.features import keys
from keras_dgdn.features.backbone import Backbone
from keras_dgdn.starting_keras import start_keras
from keras_dgdn.tracing import numpy_ops
from keras_dgdn.tracing.graph_ops import GraphOps

# A graph's features may differ this much from those of NumPy or Keras.
TOLERANCE = 1e-3
# From float32 images to their features.
Compute = Callable[[np.ndarray], np.ndarray]


def has_gpu() -> bool:
    """Say whether Keras sees a GPU. Keras is loaded for that only where NVIDIA's driver is."""
    if not shutil.which("nvidia-smi"):
        return False
    start_keras()
    import keras

    return any(name.startswith(("gpu", "cuda")) for name in keras.distribution.list_devices())


def in_keras(backbone: Backbone, scale: Preprocessing) -> Compute:
    """Give the function that computes features in Keras, as fast as the backend makes it."""
    import keras

    def run(images: Any) -> Any:
        return backbone.features(keras.ops, images, scale.bounds)

    fast = run
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        fast = tf.function(run, reduce_retracing=True, autograph=False)
    elif keras.backend.backend() == "jax":
        import jax

        fast = jax.jit(run)
    return lambda x: keras.ops.convert_to_numpy(fast(keras.ops.convert_to_tensor(x, "float32")))


def in_session(session: Any, images: np.ndarray) -> np.ndarray:
    """Run a backbone's graph. Each core takes whole images, so no core waits for another."""

    def run(image: np.ndarray) -> np.ndarray:
        return session.run(None, {keys.PIXELS: np.asarray(image[None], "float32")})[0]

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return np.concatenate(list(pool.map(run, images)))


class Engine(abc.ABC):
    """A backbone for images on one scale, as a function and as a graph."""

    def __init__(self, backbone: Backbone, scale: Preprocessing) -> None:
        self._backbone, self._scale = backbone, scale

    @property
    @abc.abstractmethod
    def compute(self) -> Compute:
        """The fastest function that gives the backbone's features on this computer."""

    @abc.abstractmethod
    def exact(self, images: np.ndarray) -> np.ndarray:
        """Compute features on the CPU. A GPU may multiply with too few bits to check a graph."""

    @abc.abstractmethod
    def graph(self) -> onnx.ModelProto:
        """Give a new graph from `keys.PREFIX + keys.PIXELS`, in float32, to `keys.FEATURES`.

        The names of all its other values start with `keys.PREFIX` too.
        """


class Written(Engine):
    """The engine of a network that is a formula of this package, which writes its own graph."""

    def _graph(self, pixels: str) -> onnx.ModelProto:
        ops = GraphOps(keys.PREFIX)
        images = ops.input(pixels, self._scale.image_shape)
        return ops.model({keys.FEATURES: self._backbone.features(ops, images, self._scale.bounds)})

    def graph(self) -> onnx.ModelProto:
        return self._graph(keys.PREFIX + keys.PIXELS)

    @functools.cached_property
    def compute(self) -> Compute:
        return in_keras(self._backbone, self._scale) if has_gpu() else self._on_the_cpu

    def exact(self, images: np.ndarray) -> np.ndarray:
        return self._on_the_cpu(images)

    @functools.cached_property
    def _on_the_cpu(self) -> Compute:
        graph, probe = self._graph(keys.PIXELS).SerializeToString(), keys.probe(self._scale)
        run = functools.partial(in_session, open_session(graph, "the backbone", "cpu", threads=1))
        expected = self._backbone.features(numpy_ops, probe, self._scale.bounds)
        if not keys.close(run(probe), expected, TOLERANCE):
            raise FloatingPointError(
                "ONNX Runtime and NumPy give different features for the same image. Install both "
                "again, or try another version of ONNX Runtime."
            )
        return run
