"""`tf.data.Dataset`s and `PyDataset`s as sources of batches."""

import itertools
import sys
from collections.abc import Callable
from typing import Any, cast

import keras
import numpy as np

from dgdn_runtime import InputError
from keras_dgdn.data.images import UNLABELED

# A dataset without end gives a vocabulary from this many batches.
ENDLESS = 1000


def is_tf_dataset(data: Any) -> bool:
    """Whether `data` is a `tf.data.Dataset`, without importing TensorFlow to find out."""
    tf = sys.modules.get("tensorflow")
    return tf is not None and isinstance(data, tf.data.Dataset)


def is_dataset(data: Any) -> bool:
    """Whether `data` brings its own batches."""
    return isinstance(data, keras.utils.PyDataset) or is_tf_dataset(data)


def count_batches(data: Any) -> int | None:
    """The batches in one pass, or None if there is no end. It may take a pass to find out."""
    if not is_tf_dataset(data):
        return data.num_batches
    known = int(data.cardinality())
    if known == sys.modules["tensorflow"].data.INFINITE_CARDINALITY:
        return None
    return known if known >= 0 else sum(1 for _ in data)


def _split(batch: Any) -> tuple[Any, Any]:
    """A batch's images, and its labels or None."""
    parts = tuple(batch) if isinstance(batch, tuple | list) else (batch,)
    if len(parts) > 2:
        raise InputError(
            f"Expected batches of images or (images, labels). Found {len(parts)} parts."
        )
    return parts[0], parts[1] if len(parts) == 2 else None


def peek(data: Any, count: int, keep: Callable[[Any, Any], Any] = lambda x, y: (x, y)) -> list[Any]:
    """Up to `count` batches as `keep(images, labels)`: the first, or spread out if possible."""
    if is_tf_dataset(data):
        batches = data.take(count).as_numpy_iterator()
    else:
        total = count if data.num_batches is None else data.num_batches
        batches = (data[i * total // min(count, total)] for i in range(min(count, total)))
    found = [keep(*_split(batch)) for batch in batches]
    if not found:
        raise InputError("Expected batches of images. Found an empty dataset.")
    return found


class _MappedPyDataset(keras.utils.PyDataset):
    def __init__(self, source: Any, function: Callable[[Any, int], np.ndarray]) -> None:
        super().__init__(source.workers)
        self.source, self.function = source, function

    @property
    def num_batches(self) -> int | None:
        return self.source.num_batches

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        x, y = _split(self.source[index])
        return x, self.function(y, len(x))

    def on_epoch_begin(self) -> None:
        self.source.on_epoch_begin()

    def on_epoch_end(self) -> None:
        self.source.on_epoch_end()


def map_captions(data: Any, encode: Callable[[Any, int, int], np.ndarray], width: int) -> Any:
    """The dataset with `encode(captions, images, a new number)` in place of its captions."""
    calls = itertools.count()
    if not is_tf_dataset(data):
        return _MappedPyDataset(data, lambda y, images: encode(y, images, next(calls)))
    import tensorflow as tf

    def mapped(*batch: Any) -> tuple[Any, Any]:
        x, y = _split(batch)
        y = y.to_tensor() if isinstance(y, tf.RaggedTensor) else y
        rows = tf.numpy_function(lambda y: encode(y, len(y), next(calls)), [y], tf.int32)
        return x, tf.ensure_shape(rows, (x.shape[0], width))

    return data.map(tf.autograph.experimental.do_not_convert(mapped))


def _holds_text(labels: Any) -> bool:
    """Whether a batch has captions rather than class numbers."""
    values = keras.tree.flatten(labels.tolist() if isinstance(labels, np.ndarray) else labels)
    return all(value is None or isinstance(value, str | bytes) for value in values)


class _MixedPyDataset(keras.utils.PyDataset):
    def __init__(self, labeled: Any, unlabeled: Any) -> None:
        super().__init__(max(labeled.workers, unlabeled.workers))
        self.sources = (labeled, unlabeled)

    @property
    def num_batches(self) -> int | None:
        sizes = [source.num_batches for source in self.sources]
        return None if None in sizes else max(sizes)

    def __len__(self) -> int:
        return max(map(len, self.sources))

    def __getitem__(self, index: int) -> tuple[np.ndarray, Any]:
        (x, y), (more, _) = (
            _split(source[index % (source.num_batches or index + 1)]) for source in self.sources
        )
        if _holds_text(y):
            return np.concatenate([x, more]), [*y, *[""] * len(more)]
        y = np.asarray(y, "int64")
        y = y.ravel() if y.size == len(x) else y
        blanks = np.full((len(more), *y.shape[1:]), UNLABELED)
        return np.concatenate([x, more]), np.concatenate([y, blanks])

    def on_epoch_begin(self) -> None:
        for source in self.sources:
            source.on_epoch_begin()

    def on_epoch_end(self) -> None:
        for source in self.sources:
            source.on_epoch_end()


def _mix_tf(labeled: Any, unlabeled: Any) -> Any:
    import tensorflow as tf

    def join(first: Any, second: Any) -> Any:
        (x, y), (more, _) = _split(first), _split(second)
        y, blank = y.to_tensor() if isinstance(y, tf.RaggedTensor) else y, cast(Any, "")
        if y.dtype != tf.string:
            y, blank = tf.cast(y, "int32"), UNLABELED
            y = y if y.shape.rank == 2 and y.shape[1] != 1 else tf.reshape(y, [-1])
        below = [[0, tf.shape(more)[0]], *[[0, 0]] * (y.shape.rank - 1)]
        return tf.concat([x, more], 0), tf.pad(y, below, constant_values=blank)

    sizes = [count_batches(labeled), count_batches(unlabeled)]
    mixed = tf.data.Dataset.zip(labeled.repeat(), unlabeled.repeat()).map(join)
    if None not in sizes:
        mixed = mixed.take(max(size or 0 for size in sizes))
    return mixed.prefetch(tf.data.AUTOTUNE)


def mix_datasets(labeled: Any, unlabeled: Any) -> Any:
    """Join each batch of labeled images to a batch of unlabeled ones, for `fit`.

    An epoch is one pass over the longer dataset, while the shorter repeats. The two batch sizes
    set the labeled share; the default recipe uses 24 and 72.

    Args:
        labeled: Batches of (images, labels or captions), as a `tf.data.Dataset` or a `PyDataset`.
        unlabeled: Batches of images, as the same kind of dataset. Any labels are ignored.
    """
    if not (is_dataset(labeled) and is_dataset(unlabeled)) or (
        is_tf_dataset(labeled) != is_tf_dataset(unlabeled)
    ):
        raise InputError(
            "Expected two tf.data.Datasets or two PyDatasets. "
            f"Found: {type(labeled).__name__} and {type(unlabeled).__name__}."
        )
    peek(unlabeled, 1)
    if peek(labeled, 1)[0][1] is None:
        raise InputError("Expected `labeled` to give (images, labels). Found images alone.")
    return (_mix_tf if is_tf_dataset(labeled) else _MixedPyDataset)(labeled, unlabeled)
