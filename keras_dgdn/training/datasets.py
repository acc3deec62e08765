"""`tf.data.Dataset`s and `PyDataset`s as sources of batches."""

import itertools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, cast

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


class Batch(NamedTuple):
    """A batch's images, and any targets and weights."""

    x: Any
    y: Any = None
    weights: Any = None


def _split(batch: Any) -> Batch:
    parts = tuple(batch) if isinstance(batch, tuple | list) else (batch,)
    if len(parts) > 3:
        raise InputError(
            "Expected batches of images, (images, labels) or (images, labels, weights). "
            f"Found {len(parts)} parts."
        )
    return Batch(*parts)


def peek(data: Any, count: int, keep: Callable[[Batch], Any] = lambda each: each) -> list[Any]:
    """Give what `keep` makes of up to `count` batches: the first, or spread out if possible."""
    if is_tf_dataset(data):
        batches = data.take(count).as_numpy_iterator()
    else:
        total = count if data.num_batches is None else data.num_batches
        batches = (data[i * total // min(count, total)] for i in range(min(count, total)))
    found = [keep(_split(batch)) for batch in batches]
    if not found:
        raise InputError("Expected batches of images. Found an empty dataset.")
    return found


class _MappedPyDataset(keras.utils.PyDataset):
    def __init__(self, source: Any, function: Callable[[Batch], tuple[Any, ...]]) -> None:
        super().__init__(source.workers)
        self.source, self.function = source, function

    @property
    def num_batches(self) -> int | None:
        return self.source.num_batches

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        return self.function(_split(self.source[index]))

    def on_epoch_begin(self) -> None:
        self.source.on_epoch_begin()

    def on_epoch_end(self) -> None:
        self.source.on_epoch_end()


def map_captions(data: Any, encode: Callable[[Any, int, int], np.ndarray], width: int) -> Any:
    """The dataset with `encode(captions, images, a new number)` in place of its captions."""
    calls = itertools.count()
    if not is_tf_dataset(data):
        return _MappedPyDataset(data, lambda b: (b.x, encode(b.y, len(b.x), next(calls))))
    import tensorflow as tf

    def mapped(*batch: Any) -> tuple[Any, Any]:
        x, y, _ = _split(batch)
        y = y.to_tensor() if isinstance(y, tf.RaggedTensor) else y
        rows = tf.numpy_function(lambda y: encode(y, len(y), next(calls)), [y], tf.int32)
        return x, tf.ensure_shape(rows, (x.shape[0], width))

    return data.map(tf.autograph.experimental.do_not_convert(mapped))


def with_weights(data: Any, of_labels: Callable[[Any], np.ndarray]) -> Any:
    """The dataset with each image's weight, or else 1, times what `of_labels` gives its label."""

    def weigh(y: Any, weights: Any = None) -> np.ndarray:
        return (of_labels(y) * np.ravel(1 if weights is None else weights)).astype("float32")

    if not is_tf_dataset(data):
        return _MappedPyDataset(data, lambda b: (b.x, b.y, weigh(b.y, b.weights)))
    import tensorflow as tf

    def mapped(x: Any, *others: Any) -> tuple[Any, ...]:
        weights = tf.numpy_function(weigh, others, tf.float32)
        return x, others[0], tf.ensure_shape(weights, x.shape[:1])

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

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        (x, y, weights), (more, *_) = (
            _split(source[index % (source.num_batches or index + 1)]) for source in self.sources
        )
        if _holds_text(y):
            return np.concatenate([x, more]), [*y, *[""] * len(more)]
        y = np.asarray(y, "int64")
        y = y.ravel() if y.size == len(x) else y
        blanks = np.full((len(more), *y.shape[1:]), UNLABELED)
        batch = np.concatenate([x, more]), np.concatenate([y, blanks])
        return batch if weights is None else (*batch, np.pad(np.ravel(weights), (0, len(more))))

    def on_epoch_begin(self) -> None:
        for source in self.sources:
            source.on_epoch_begin()

    def on_epoch_end(self) -> None:
        for source in self.sources:
            source.on_epoch_end()


def _mix_tf(labeled: Any, unlabeled: Any) -> Any:
    import tensorflow as tf

    def join(first: Any, second: Any) -> Any:
        (x, y, weights), (more, *_) = _split(first), _split(second)
        y, blank = y.to_tensor() if isinstance(y, tf.RaggedTensor) else y, cast(Any, "")
        if y.dtype != tf.string:
            y, blank = tf.cast(y, "int32"), UNLABELED
            y = y if y.shape.rank == 2 and y.shape[1] != 1 else tf.reshape(y, [-1])
        below = [[0, tf.shape(more)[0]], *[[0, 0]] * (y.shape.rank - 1)]
        batch = tf.concat([x, more], 0), tf.pad(y, below, constant_values=blank)
        return batch if weights is None else (*batch, tf.pad(tf.reshape(weights, [-1]), below[:1]))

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
