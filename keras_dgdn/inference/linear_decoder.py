"""The paper's decoder as sparse matrices. Given the switches, it is linear in the code."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from dgdn_runtime import InputError
from keras_dgdn.layers import blocks


class Level(NamedTuple):
    """A stage with switches, and any without that lie below it.

    Attributes:
        atoms: A row for each place of each block: what a value of 1 there adds to the level below.
        real: (blocks, places), false in the padding.
    """

    atoms: sparse.csr_array
    real: np.ndarray

    def chosen(self, switches: np.ndarray) -> sparse.csr_array:
        """The atoms at the switches, which are place numbers, for each image in turn."""
        return self.atoms[(np.arange(len(self.real)) * self.real.shape[1] + switches).ravel()]


def _deconvolution(stage: Any) -> sparse.csr_array:
    """Equations 1 and 3, with a row for each value of the unpooled map."""
    dictionary = stage.dictionary.numpy().astype("float64")
    same, kernel = stage.padding == "same", dictionary.shape[:2]

    def shift(axis: int, offset: int) -> Any:
        side, reach = stage.map_size[axis], kernel[axis] - 1
        wide = sparse.eye_array(side, side + reach, k=offset, format="csr")
        return wide[:, reach // 2 : reach // 2 + side] if same else wide

    parts = (
        sparse.kron(sparse.kron(shift(0, i), shift(1, j)), dictionary[i, j].T, "csr")
        for i, j in np.ndindex(*kernel)
    )
    return sparse.csr_array(sum(parts))


def _places(stage: Any) -> np.ndarray:
    """For each block and place, its number in the unpooled map, or -1 in the padding."""
    shape = (1, *stage.map_size, stage.dictionary.shape[3])
    numbers = np.arange(1, np.prod(shape) + 1, dtype="int32").reshape(shape)
    return np.asarray(blocks.stack(numbers, (stage.pool_size,) * 2, "same"))[0].T - 1


class LinearDecoder:
    """Equations 1 to 4. Values are rows, and switches an (images, blocks) array for each level.

    Attributes:
        levels: The lowest first.
        top: The matrix from the code to the values that the highest level unpools.
    """

    def __init__(self, decoder: Any, recipe: Any) -> None:
        wanted = {"activation": "linear", "normalization": False, "code_size": None}
        wanted |= {"learned_prior": False, "pixels": "gaussian"}
        other = [name for name, value in wanted.items() if getattr(recipe, name) != value]
        if other := other + ["pooling"] * (recipe.pooling == "max"):
            raise InputError(
                "Gibbs sampling and MCEM need the decoder of the `paper` recipe. Found a recipe "
                f"with {other[0]}={getattr(recipe, other[0])!r}."
            )
        self.precision = float(np.exp(decoder.log_precision.numpy()))
        self.levels: list[Level] = []
        matrix: Any = None
        for stage in decoder.stages:
            matrix = _deconvolution(stage) if matrix is None else _deconvolution(stage) @ matrix
            if stage.unpool:
                places = _places(stage)
                self.levels.append(Level(matrix[places.ravel()], places >= 0))
                matrix = None
        self.top = matrix.toarray()

    def given(self, switches: list[np.ndarray]) -> list[sparse.csr_array]:
        """For each level, one matrix for all the images' values, laid end to end."""
        found = []
        for level, own in zip(self.levels, switches, strict=True):
            rows, width = level.chosen(own), level.atoms.shape[1]
            ends = rows.indptr[:: own.shape[1]]
            columns = rows.indices + np.repeat(np.arange(len(own)) * width, np.diff(ends))
            shape = (own.size, len(own) * width)
            found.append(sparse.csr_array((rows.data, columns, rows.indptr), shape))
        return found

    def down(self, codes: np.ndarray, given: list[sparse.csr_array]) -> list[np.ndarray]:
        """The pixels' mean, and then the values that each level unpools."""
        found = [codes @ self.top]
        for matrix in reversed(given):
            found.insert(0, (found[0].ravel() @ matrix).reshape(len(codes), -1))
        return found

    def up(self, pixels: np.ndarray, given: list[sparse.csr_array]) -> np.ndarray:
        """The transpose of the map from codes to pixels."""
        values = pixels.ravel()
        for matrix in given:
            values = matrix @ values
        return values.reshape(len(pixels), -1) @ self.top.T
