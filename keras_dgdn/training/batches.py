"""Batches that mix labeled and unlabeled images."""

import functools
import math
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

# What the loss takes beside the images of some rows, at some step.
TargetRows = Callable[[np.ndarray, int], np.ndarray]
_GOLDEN = (math.sqrt(5) - 1) / 2


def for_keras(images: np.ndarray) -> np.ndarray:
    """Images in one of the two types that every backend takes."""
    return images if images.dtype == np.uint8 else images.astype("float32", copy=False)


class _Stream:
    """Rows in an endless order, shuffled anew for each pass. Any stretch can be read directly.

    With `weights`, a row comes up in proportion to its weight.
    """

    def __init__(
        self, rows: np.ndarray, seed: tuple[int, ...] | None, weights: np.ndarray | None
    ) -> None:
        self.rows, self.seed = rows, seed
        self._ends = None if weights is None else np.cumsum(weights[rows])
        self._order = functools.lru_cache(maxsize=2)(self._shuffled)

    def _shuffled(self, turn: int) -> np.ndarray:
        rows = self.rows
        if self._ends is not None:  # Evenly spaced marks, moved on in each pass, pick the rows.
            marks = (np.arange(len(rows)) + (turn + 1) * _GOLDEN % 1) / len(rows)
            rows = rows[np.searchsorted(self._ends, marks * self._ends[-1], side="right")]
        if self.seed is None:
            return rows
        return np.random.default_rng([*self.seed, turn]).permutation(rows)

    def read(self, step: int, size: int) -> np.ndarray:
        turns, places = np.divmod(np.arange(step * size, (step + 1) * size), len(self.rows))
        return np.concatenate([self._order(t)[places[turns == t]] for t in np.unique(turns)])


class Mixer:
    """Chooses the rows of each step: `labeled_share` of them labeled, the rest unlabeled.

    Where unlabeled images are the fewer, they get no more than their own share of a batch, so that
    a handful of them does not fill most of every step. `weights` are for the labeled images.
    """

    def __init__(
        self,
        labeled: np.ndarray,
        batch_size: int,
        labeled_share: float,
        seed: int | None,
        weights: np.ndarray | None = None,
    ) -> None:
        groups = [np.flatnonzero(labeled), np.flatnonzero(~labeled)]
        if all(map(len, groups)):
            if batch_size < 2:
                raise ValueError(
                    "Expected a `batch_size` of 2 or more, to hold a labeled and an unlabeled "
                    f"image. Found: {batch_size}"
                )
            share = max(labeled_share, labeled.mean())
            first = min(max(round(batch_size * share), 1), batch_size - 1)
            sizes = [first, batch_size - first]
        else:
            groups, sizes = [np.arange(len(labeled))], [batch_size]
        self._parts = [
            (_Stream(rows, None if seed is None else (seed, i), None if i else weights), size)
            for i, (rows, size) in enumerate(zip(groups, sizes, strict=True))
        ]
        self.labeled_per_step = sizes[0]
        larger, size = max(self._parts, key=lambda part: len(part[0].rows))
        self.steps_per_pass = math.ceil(len(larger.rows) / size)

    def rows(self, step: int) -> np.ndarray:
        """The rows of one step's batch. They depend on nothing but the seed and the step."""
        return np.concatenate([stream.read(step, size) for stream, size in self._parts])


class ArrayBatches(keras.utils.PyDataset):
    """The batches of a range of steps. With several processes, each takes its part of each."""

    def __init__(
        self, x: Any, y: TargetRows | None, mixer: Mixer, steps: range, pack: Callable[[Any], Any]
    ) -> None:
        super().__init__()
        self.x, self.y, self.mixer, self.steps, self.pack = x, y, mixer, steps, pack
        distribution = keras.distribution.distribution()
        self.parts = getattr(distribution, "num_data_shards", 1)

    def __len__(self) -> int:
        return len(self.steps) * self.parts

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        step, part = divmod(index, self.parts)
        rows = np.split(self.mixer.rows(self.steps[step]), self.parts)[part]
        x = self.pack(for_keras(self.x[rows]))
        return (x,) if self.y is None else (x, self.y(rows, self.steps[step]))

    def for_backend(self) -> Any:
        """These batches in the form that suits Keras's backend.

        Keras would wrap a PyDataset in a generator for TensorFlow, which hides the batch size from
        the graph and logs errors when a run ends before the generator does.
        """
        if keras.backend.backend() != "tensorflow":
            return self
        import tensorflow as tf

        example = tf.nest.flatten(layout := self[0])

        def fetch(index: Any) -> tuple[Any, ...]:
            batch = tf.numpy_function(
                lambda i: tf.nest.flatten(self[int(i)]), [index], [part.dtype for part in example]
            )
            batch = tf.nest.flatten(batch)
            shaped = [tf.ensure_shape(a, b.shape) for a, b in zip(batch, example, strict=True)]
            return tf.nest.pack_sequence_as(layout, shaped)

        options = tf.data.Options()
        # There is nothing to tune, and deleting an iterator can wait a minute for the tuner.
        options.autotune.enabled = False
        return (
            tf.data.Dataset.range(len(self))
            .map(tf.autograph.experimental.do_not_convert(fetch))
            .with_options(options)
        )
