"""What a worker of a Dask cluster runs. It needs only this package and `distributed`."""

import functools
import threading
from typing import Any

import numpy as np
from distributed import WorkerPlugin, get_worker

from dgdn_runtime.session import open_session

_OPENING = threading.Lock()


class Graph(WorkerPlugin):
    """An ONNX graph. The scheduler gives it to each worker, also to one that joins later."""

    def __init__(self, content: bytes) -> None:
        self._content = content

    @functools.cached_property
    def session(self) -> Any:
        """The graph, for one thread. Each of a worker's threads takes whole images."""
        return open_session(self._content, "the model", "cpu", threads=1)


def run(name: str, images: np.ndarray) -> dict[str, np.ndarray]:
    """Give the outputs of the graph with this name. No answer depends on the rest of its batch."""
    with _OPENING:
        session = get_worker().plugins[name].session  # type: ignore[attr-defined]
    (given,) = session.get_inputs()
    images = images if "uint8" in given.type else images.astype("float32")
    each = [session.run(None, {given.name: image[None]}) for image in images]
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, map(np.concatenate, zip(*each, strict=True)), strict=True))
