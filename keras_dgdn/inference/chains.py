"""A Markov chain over the code and the switches of each image, and the two methods built on it."""

import math
from collections.abc import Callable

import numpy as np
from scipy import sparse

from keras_dgdn.inference.linear_decoder import LinearDecoder
from keras_dgdn.solving import solve

# Section 5.1's.
BURN_IN, SAMPLES = 300, 100
# MCEM's rounds, and the gradient steps in each. The paper gives neither.
ROUNDS, _STEPS = 50, 3
# The prior keeps every curvature above 1, so a drawn code is within this of an exact draw.
_TOLERANCE = 0.05

# For each block: the pixels that it reaches, each place's atom there, and the atoms' products.
Footprints = list[tuple[np.ndarray, np.ndarray, np.ndarray]]


def _footprints(atoms: sparse.csr_array, places: int) -> Footprints:
    found = []
    for start in range(0, atoms.shape[0], places):
        ends = atoms.indptr[start : start + places + 1]
        pixels, columns = np.unique(atoms.indices[ends[0] : ends[-1]], return_inverse=True)
        dense = np.zeros((places, len(pixels)))
        dense[np.repeat(np.arange(places), np.diff(ends)), columns] = atoms.data[ends[0] : ends[-1]]
        found.append((pixels, dense, dense @ dense.T))
    return found


class Chain:
    """Starts at a code of zero, with switches from their prior. `pixels` has a row per image."""

    def __init__(self, decoder: LinearDecoder, pixels: np.ndarray, seed: int) -> None:
        self.decoder, self.pixels, self.random = decoder, pixels, np.random.default_rng(seed)
        self.codes = np.zeros((len(pixels), len(decoder.top)))
        self.switches = [
            (self.random.random((len(pixels), *level.real.shape)) + level.real).argmax(axis=2)
            for level in decoder.levels
        ]
        self._given = decoder.given(self.switches)
        self._lowest = [_footprints(low.atoms, low.real.shape[1]) for low in decoder.levels[:1]]

    def _sweep(
        self, level: int, images: slice, blocks: Footprints, values: np.ndarray, gaps: np.ndarray
    ) -> None:
        """Draw each block's switch given all the others, and keep the pixels' `gaps` up to date."""
        switches, real = self.switches[level][images], self.decoder.levels[level].real
        gaps, each_value = gaps[:, images], values[images].T[:, :, None]
        noise = self.random.gumbel(size=(len(real), len(switches), real.shape[1]))
        noise = np.where(real[:, None], noise / self.decoder.precision, -np.inf)
        for block, (pixels, atoms, products) in enumerate(blocks):
            value, old, gap = each_value[block], switches[:, block], gaps[pixels].T
            fit = value * (gap @ atoms.T + value * (products[old] - products.diagonal() / 2))
            new = (fit + noise[block]).argmax(axis=1)
            gaps[pixels] = (gap + value * (atoms[old] - atoms[new])).T
            switches[:, block] = new

    def draw_switches(self) -> None:
        """One sweep over every switch, given the code."""
        levels = self.decoder.levels
        mean, *values = self.decoder.down(self.codes, self._given)
        gaps = (self.pixels - mean).T.copy()
        for blocks in self._lowest:
            self._sweep(0, slice(None), blocks, values[0], gaps)
        # Higher up, what a place does to the pixels depends on each image's switches below.
        for image in range(len(self.pixels)):
            atoms = levels[0].atoms if levels else None
            for k in range(1, len(levels)):
                below = levels[k - 1]._replace(atoms=atoms).chosen(self.switches[k - 1][image])
                atoms = levels[k].atoms @ below
                blocks = _footprints(atoms, levels[k].real.shape[1])
                self._sweep(k, slice(image, image + 1), blocks, values[k], gaps)
        self._given = self.decoder.given(self.switches)

    def _move_codes(self, pixels: np.ndarray, prior_mean: np.ndarray, steps: int) -> None:
        """Toward the most probable code for these pixels and the switches."""
        decoder, given = self.decoder, self._given

        def curvature(codes: np.ndarray) -> np.ndarray:
            return codes + decoder.precision * decoder.up(decoder.down(codes, given)[0], given)

        target = prior_mean + decoder.precision * decoder.up(pixels, given)
        self.codes = solve(curvature, target, self.codes, _TOLERANCE, steps)

    def draw_codes(self) -> None:
        """Given the switches the code is Gaussian. A draw is its mode under perturbed data."""
        grain = self.random.standard_normal(self.pixels.shape) / math.sqrt(self.decoder.precision)
        self._move_codes(self.pixels + grain, self.random.standard_normal(self.codes.shape), 1000)

    def improve_codes(self) -> None:
        """A few steps up the gradient of log p(X, s, z)."""
        self._move_codes(self.pixels, 0 * self.codes, _STEPS)


def gibbs(chain: Chain, burn_in: int = BURN_IN, samples: int = SAMPLES) -> np.ndarray:
    """The mean of the sampled codes. Decision values are linear in it."""
    total = np.zeros_like(chain.codes)
    for sweep in range(burn_in + samples):
        chain.draw_codes()
        chain.draw_switches()
        total += chain.codes * (sweep >= burn_in)
    return total / samples


def mcem(chain: Chain, rounds: int = ROUNDS) -> np.ndarray:
    """The MAP code, with the switches summed out by one draw in each round.

    The codes of the last half of the rounds are averaged, which evens out those draws.
    """
    found = []
    for _ in range(rounds):
        chain.improve_codes()
        chain.draw_switches()
        found.append(chain.codes)
    return np.mean(found[rounds // 2 :], axis=0)


METHODS: dict[str, Callable[[Chain], np.ndarray]] = {"gibbs": gibbs, "mcem": mcem}
