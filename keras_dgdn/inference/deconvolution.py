"""One stage of the paper's decoder in NumPy. Maps are (height, width, channels, images)."""

import dataclasses
import functools
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse

from keras_dgdn.layers import blocks


@dataclasses.dataclass(frozen=True)
class Deconvolution:
    """Equations 1 to 3.

    Attributes:
        dictionary: (height, width, channels below, channels).
        size: The height and width of the unpooled map.
        same: Whether the map below has that size too.
        places: For each block and place, its number in the unpooled map, or -1 in the padding. It
            is None in a stage without switches.
    """

    dictionary: np.ndarray
    size: tuple[int, int]
    same: bool
    places: np.ndarray | None

    @classmethod
    def of(cls, stage: Any, dtype: str) -> "Deconvolution":
        """The same as a `DecoderStage`."""
        dictionary, places = stage.dictionary.numpy().astype(dtype), None
        if stage.unpool:
            shape = (1, *stage.map_size, dictionary.shape[3])
            numbers = np.arange(1, np.prod(shape) + 1, dtype="int32").reshape(shape)
            places = np.asarray(blocks.stack(numbers, (stage.pool_size,) * 2, "same"))[0].T - 1
        return cls(dictionary, stage.map_size, stage.padding == "same", places)

    def _chosen(self, switches: np.ndarray) -> np.ndarray:
        """Where the (images, blocks) switches lie in the flattened maps."""
        assert self.places is not None
        count = len(switches)
        return np.take_along_axis(self.places, switches.T, axis=1) * count + np.arange(count)

    def unpool(self, values: np.ndarray, switches: Any) -> np.ndarray:
        """The maps that have each of the (blocks, images) values at its switch."""
        shape = (*self.size, self.dictionary.shape[3], values.shape[1])
        if self.places is None:
            return values.reshape(shape)
        maps = np.zeros(shape, values.dtype)
        maps.ravel()[self._chosen(switches)] = values
        return maps

    def _inner(self) -> tuple[slice, ...]:
        """The part of a full convolution that is the map below."""
        starts = ((side - 1) // 2 for side in self.dictionary.shape[:2])
        pairs = zip(starts, self.size, strict=True)
        return tuple(slice(start, start + side) for start, side in pairs if self.same)

    def _full(self, images: int) -> np.ndarray:
        height, width, channels, _ = self.dictionary.shape
        shape = (self.size[0] + height - 1, self.size[1] + width - 1, channels, images)
        return np.zeros(shape, self.dictionary.dtype)

    def down(self, maps: np.ndarray) -> np.ndarray:
        """The (values, images) below these unpooled maps."""
        *atom, channels = self.dictionary.shape
        (height, width), full = self.size, self._full(maps.shape[3])
        parts = (self.dictionary.reshape(-1, channels) @ maps).reshape(height, width, *atom, -1)
        for i, j in np.ndindex(*atom[:2]):
            full[i : i + height, j : j + width] += parts[:, :, i, j]
        return full[self._inner()].reshape(-1, maps.shape[3])

    def windows(self, below: np.ndarray) -> np.ndarray:
        """For each place of the unpooled map, those of the (values, images) that it reaches."""
        inner = (full := self._full(below.shape[1]))[self._inner()]
        inner[:] = below.reshape(inner.shape)
        found = sliding_window_view(full, self.dictionary.shape[:2], (0, 1))
        return found.transpose(0, 1, 4, 5, 2, 3).reshape(*self.size, -1, below.shape[1])

    def up(self, below: np.ndarray, switches: Any) -> np.ndarray:
        """The transpose of `unpool` and `down`."""
        maps = self.dictionary.reshape(-1, self.dictionary.shape[3]).T @ self.windows(below)
        if self.places is None:
            return maps.reshape(-1, below.shape[1])
        return maps.ravel()[self._chosen(switches)]

    @functools.cached_property
    def matrix(self) -> sparse.csr_array:
        """`down`, with a row for each value of the unpooled map."""
        shape = self._full(1).shape[:3]
        numbers = np.zeros(shape)[self._inner()]
        columns = self.windows(np.arange(1, numbers.size + 1)[:, None]).astype(int) - 1
        atoms = self.dictionary.reshape(-1, self.dictionary.shape[3]).T
        columns, values = np.broadcast_arrays(columns.reshape(-1, 1, atoms.shape[1]), atoms)
        inside = columns >= 0
        ends = np.append(0, inside.sum(axis=2).cumsum())
        return sparse.csr_array(
            (values[inside], columns[inside], ends), (len(ends) - 1, numbers.size)
        )
