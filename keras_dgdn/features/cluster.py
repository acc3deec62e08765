"""Sharing the work on images among the workers of a Dask cluster.

This computer reads the files and sends the pixels, so the workers need no access to the files.
"""

import contextlib
import contextvars
import secrets
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from dgdn_runtime import InputError

_CONNECTING_SECONDS, _WORKER_SECONDS = 10, 60
# A task has at most so many images or bytes, and each thread of a worker gets so many tasks a turn.
_TASK_IMAGES, _TASK_BYTES, _TASKS = 8, 4_000_000, 4
_MOST_BYTES = 128_000_000
# From a batch of images to a graph's outputs, by their names.
Running = Callable[[np.ndarray], dict[str, np.ndarray]]


class Cluster:
    """A connection to a scheduler."""

    def __init__(self, client: Any, address: str) -> None:
        self._client, self._address = client, address
        self._graphs: dict[object, str] = {}

    def _threads(self) -> int:
        return max(1, sum(self._client.nthreads().values()))

    def batch(self, image_bytes: int) -> int:
        """Say how many images of this size keep the workers busy."""
        return max(1, min(_TASKS * _TASK_IMAGES * self._threads(), _MOST_BYTES // image_bytes))

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Dask passes on whatever a worker raises.
            cause = " ".join(str(error).split())[:300].rstrip(".") or type(error).__name__
            raise InputError(
                f"The cluster at {self._address} failed: {cause}. Each worker and the scheduler "
                "need the same versions of dgdn-runtime and Dask as this computer."
            ) from None

    def running(self, key: object, graph: Callable[[], bytes]) -> Running:
        """Give the function that runs a graph on the workers, which get it once for each `key`."""
        from dgdn_runtime import worker

        if key not in self._graphs:
            plugin, name = worker.Graph(graph()), f"dgdn-{secrets.token_hex(8)}"
            with self._explaining():
                self._client.register_plugin(plugin, name)
            self._graphs[key] = name

        def run(images: np.ndarray) -> dict[str, np.ndarray]:
            with self._explaining():
                size = min(
                    _TASK_IMAGES,
                    _TASK_BYTES // images[0].nbytes,
                    -(-len(images) // self._threads()),
                )
                parts = np.split(images, range(max(1, size), len(images), max(1, size)))
                # The scheduler keeps each task, and gives those of a lost worker to another.
                tasks = [
                    self._client.submit(worker.run, self._graphs[key], part, pure=False, retries=2)
                    for part in parts
                ]
                done = self._client.gather(tasks)
            return {name: np.concatenate([each[name] for each in done]) for name in done[0]}

        return run

    def close(self) -> None:
        """Take the graphs off the workers."""
        for name in self._graphs.values():
            with contextlib.suppress(Exception):
                self._client.unregister_worker_plugin(name)


_current: contextvars.ContextVar[Cluster | None] = contextvars.ContextVar("cluster", default=None)
current = _current.get


@contextlib.contextmanager
def connected(address: str | None) -> Iterator[Cluster | None]:
    """Make the cluster at any address the `current` one in this block."""
    if address is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError('--cluster needs Dask. Run `pip install ".[cluster]"`.') from None
    with contextlib.ExitStack() as stack:
        try:
            if not (isinstance(address, str) and address.strip()):
                raise ValueError("that is no address, such as tcp://host:8786")
            client = Client(address, timeout=_CONNECTING_SECONDS, set_as_default=False)
            stack.callback(client.close)
            client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot use the Dask cluster at {address!r}: {error}.") from None
        stack.callback(_current.reset, _current.set(cluster := Cluster(client, address)))
        stack.callback(cluster.close)
        yield cluster
