"""The paper's decoder in NumPy. Given the switches, it is linear in the code or a dictionary."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from dgdn_runtime import InputError
from keras_dgdn.inference.deconvolution import Deconvolution

# For each block: the pixels that it reaches, each place's atom there, and the atoms' products.
Footprints = list[tuple[np.ndarray, np.ndarray, np.ndarray]]
# Images go through the stages so many at a time.
_TOGETHER = 64
# A code's usual curvature is measured under so many draws of the switches, up to this size.
_DRAWS, _LARGEST_CODE = 3, 2000


class Level(NamedTuple):
    """A stage with switches, and any without that lie below it.

    Attributes:
        atoms: A row for each place of each block: what a value of 1 there adds to the level below.
        real: (blocks, places), false in the padding.
    """

    atoms: sparse.csr_array
    real: np.ndarray

    def chosen(self, switches: np.ndarray) -> sparse.csr_array:
        """The atoms at one image's switches, which are place numbers."""
        return self.atoms[np.arange(len(self.real)) * self.real.shape[1] + switches]

    def footprints(self) -> Footprints:
        """The atoms, block by block."""
        atoms, places, found = self.atoms, self.real.shape[1], []
        for start in range(0, atoms.shape[0], places):
            ends = atoms.indptr[start : start + places + 1]
            own = slice(ends[0], ends[-1])
            pixels, columns = np.unique(atoms.indices[own], return_inverse=True)
            dense = np.zeros((places, len(pixels)), atoms.dtype)
            dense[np.repeat(np.arange(places), np.diff(ends)), columns] = atoms.data[own]
            found.append((pixels, dense, dense @ dense.T))
        return found


@dataclasses.dataclass(frozen=True)
class LinearDecoder:
    """Equations 1 to 4. Values are rows, and switches an (images, blocks) array for each level.

    Attributes:
        stages: The lowest first.
        precision: That of the pixels.
        quick: Whether it computes in float32 and offers a `rough_inverse`. Only a model that a
            chain trained does, so that any other keeps the answers that it was stored with.
    """

    stages: tuple[Deconvolution, ...]
    precision: float
    quick: bool

    @classmethod
    def of(cls, decoder: Any, recipe: Any, quick: bool = False) -> "LinearDecoder":
        """The same as a model's `decoder`, if its recipe has nothing that the paper lacks."""
        wanted = {"activation": "linear", "normalization": False, "code_size": None}
        wanted |= {"learned_prior": False, "pixels": "gaussian"}
        other = [name for name, value in wanted.items() if getattr(recipe, name) != value]
        if other := other + ["pooling"] * (recipe.pooling == "max"):
            raise InputError(
                "Gibbs sampling and MCEM need the decoder of the `paper` recipe. Found a recipe "
                f"with {other[0]}={getattr(recipe, other[0])!r}."
            )
        dtype = "float32" if quick else "float64"
        stages = tuple(Deconvolution.of(stage, dtype) for stage in decoder.stages)
        return cls(stages, float(np.exp(decoder.log_precision.numpy())), quick)

    @property
    def dtype(self) -> np.dtype:
        """The type that it computes in."""
        return self.stages[0].dictionary.dtype

    @property
    def code_size(self) -> int:
        """The number of values in a code."""
        return int(np.prod(self.stages[-1].size) * self.stages[-1].dictionary.shape[3])

    def with_dictionary(self, number: int, dictionary: np.ndarray) -> "LinearDecoder":
        """A decoder that differs in one stage's dictionary."""
        stages = list(self.stages)
        stages[number] = dataclasses.replace(stages[number], dictionary=dictionary)
        return dataclasses.replace(self, stages=tuple(stages))

    @functools.cached_property
    def levels(self) -> list[Level]:
        """The lowest first."""
        found: list[Level] = []
        matrix: Any = None
        for stage in self.stages[:-1]:
            matrix = stage.matrix if matrix is None else stage.matrix @ matrix
            if stage.places is not None:
                found.append(Level(matrix[stage.places.ravel()], stage.places >= 0))
                matrix = None
        return found

    @functools.cached_property
    def lowest(self) -> list[Footprints]:
        """The lowest level's footprints, if there is a level. They are the same in every image."""
        return [level.footprints() for level in self.levels[:1]]

    def from_prior(self, images: int, random: np.random.Generator) -> list[np.ndarray]:
        """A draw of the switches."""
        reals = (stage.places >= 0 for stage in self.stages if stage.places is not None)
        return [(random.random((images, *real.shape)) + real).argmax(axis=2) for real in reals]

    def _parts(self, rows: np.ndarray, switches: Sequence[Any]) -> Iterator[tuple[Any, list[Any]]]:
        """A few rows at a time as columns, with each stage's switches for them."""
        for start in range(0, len(rows), _TOGETHER):
            own = (each[start : start + _TOGETHER] for each in switches)
            each = [None if stage.places is None else next(own) for stage in self.stages]
            yield np.ascontiguousarray(rows[start : start + _TOGETHER].T, self.dtype), each

    def _descend(self, values: np.ndarray, switches: list[Any], stop: int = 0) -> list[np.ndarray]:
        """What each stage from the number `stop` up gives, and last the code."""
        found = [values]
        for stage, own in zip(self.stages[stop:][::-1], switches[::-1], strict=False):
            found.insert(0, stage.down(stage.unpool(found[0], own)))
        return found

    def _climb(self, values: np.ndarray, switches: list[Any], stop: int) -> np.ndarray:
        for stage, own in zip(self.stages[:stop], switches, strict=False):
            values = stage.up(values, own)
        return values

    def down(self, codes: np.ndarray, switches: Sequence[np.ndarray]) -> list[np.ndarray]:
        """The pixels' mean, and then the values that each level unpools."""
        found = zip(*(self._descend(*part) for part in self._parts(codes, switches)), strict=True)
        wanted = [True, *(stage.places is not None for stage in self.stages)]
        return [np.hstack(parts).T for parts, keep in zip(found, wanted, strict=True) if keep]

    def up(self, pixels: np.ndarray, switches: Sequence[np.ndarray]) -> np.ndarray:
        """The transpose of the map from codes to pixels."""
        parts = self._parts(pixels, switches)
        return np.hstack([self._climb(*part, len(self.stages)) for part in parts]).T

    def to_dictionary(
        self, number: int, pixels: np.ndarray, codes: np.ndarray, switches: Sequence[np.ndarray]
    ) -> np.ndarray:
        """The transpose of the map from one stage's dictionary to the pixels of these codes."""
        stage, total = self.stages[number], 0
        parts = zip(self._parts(pixels, switches), self._parts(codes, switches), strict=True)
        for (below, own), (above, _) in parts:
            maps = stage.unpool(self._descend(above, own, number + 1)[0], own[number])
            windows = stage.windows(self._climb(below, own, number))
            total += (windows @ maps.swapaxes(2, 3)).sum(axis=(0, 1))
        return np.reshape(total, stage.dictionary.shape)

    @functools.cached_property
    def rough_inverse(self) -> np.ndarray | None:
        """The code's covariance under typical switches, which speeds up a search for it."""
        if not self.quick or self.code_size > _LARGEST_CODE:
            return None
        units, random = np.eye(self.code_size), np.random.default_rng(0)
        curvature = units.copy()
        for _ in range(_DRAWS):
            same = [each.repeat(len(units), axis=0) for each in self.from_prior(1, random)]
            atoms = self.down(units, same)[0]
            curvature += self.precision / _DRAWS * atoms @ atoms.T
        return np.linalg.inv(curvature).astype(self.dtype)
