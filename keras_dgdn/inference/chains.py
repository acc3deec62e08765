"""A Markov chain over the code and the switches of each image, and the two methods built on it."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from keras_dgdn.conjugate_gradients import solve
from keras_dgdn.inference.linear_decoder import Footprints, LinearDecoder
from keras_dgdn.inference.margins import Pull

# Section 5.1's.
BURN_IN, SAMPLES = 300, 100
# MCEM's rounds, and the gradient steps in each. The paper gives neither.
ROUNDS, _STEPS = 50, 3
# The prior keeps every curvature above 1, so a drawn code is within this of an exact draw.
_TOLERANCE = 0.05
# With a rough inverse, its values are within about this share of their deviations instead.
_SHARE = 0.05


class Chain:
    """Starts at a code of zero, with switches from their prior. `pixels` has a row per image."""

    def __init__(self, decoder: LinearDecoder, pixels: np.ndarray, seed: Any) -> None:
        self.decoder, self.random = decoder, np.random.default_rng(seed)
        self.pixels = pixels.astype(decoder.dtype)
        self.codes = np.zeros((len(pixels), decoder.code_size), decoder.dtype)
        self.switches = decoder.from_prior(len(pixels), self.random)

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
        mean, *values = self.decoder.down(self.codes, self.switches)
        gaps = (self.pixels - mean).T.copy()
        for blocks in self.decoder.lowest:
            self._sweep(0, slice(None), blocks, values[0], gaps)
        # Higher up, what a place does to the pixels depends on each image's switches below.
        for image in range(len(self.pixels)):
            atoms = levels[0].atoms if levels else None
            for k in range(1, len(levels)):
                below = levels[k - 1]._replace(atoms=atoms).chosen(self.switches[k - 1][image])
                atoms = levels[k].atoms @ below
                blocks = levels[k]._replace(atoms=atoms).footprints()
                self._sweep(k, slice(image, image + 1), blocks, values[k], gaps)

    def _normal(self, like: np.ndarray) -> np.ndarray:
        return self.random.standard_normal(like.shape).astype(like.dtype)

    def noisy_pixels(self) -> np.ndarray:
        """The pixels with new noise. A Gaussian's mode under such data is a draw from it."""
        return self.pixels + self._normal(self.pixels) / math.sqrt(self.decoder.precision)

    def _move_codes(self, pixels: np.ndarray, others: Any, steps: int, pull: Pull | None) -> None:
        """Toward the most probable code. `others` is the prior's and the labels' linear term."""
        decoder, switches, rough = self.decoder, self.switches, self.decoder.rough_inverse

        def curvature(codes: np.ndarray) -> np.ndarray:
            found = codes + decoder.precision * decoder.up(
                decoder.down(codes, switches)[0], switches
            )
            return found + pull.curvature(codes) if pull else found

        def inverse(codes: np.ndarray) -> np.ndarray:
            if rough is None:
                return codes
            return pull.inverse(codes, rough) if pull else codes @ rough

        target = others + decoder.precision * decoder.up(pixels, switches)
        tolerance = _TOLERANCE if rough is None else _SHARE * math.sqrt(decoder.code_size)
        self.codes = solve(curvature, target, self.codes, tolerance, steps, inverse)

    def draw_codes(self, pull: Pull | None = None) -> None:
        """Given the switches, and the `pull` of any labels, the code is Gaussian."""
        pixels, others = self.noisy_pixels(), self._normal(self.codes)
        if pull:
            others += pull.target(self._normal(pull.weights))
        self._move_codes(pixels, others, 1000, pull)

    def improve_codes(self) -> None:
        """A few steps up the gradient of log p(X, s, z)."""
        self._move_codes(self.pixels, 0, _STEPS, None)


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
