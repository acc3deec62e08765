"""Learning the decoder and the SVM together by Gibbs sampling or MCEM, with no encoder.

Each image keeps a chain over its code and its switches. A sweep moves those, and then the weights.
Gibbs sampling draws each group of weights given all else. MCEM takes its mode instead, with the
chains' state as the sample of its E step. The dictionaries have a standard normal prior.
"""

import dataclasses
from typing import Any

import numpy as np
from scipy import special

from keras_dgdn.conjugate_gradients import solve
from keras_dgdn.inference.chains import Chain, mcem
from keras_dgdn.inference.linear_decoder import LinearDecoder
from keras_dgdn.inference.margins import Margins

_IMAGES_IN_A_CHAIN = 500
# A dictionary takes this many steps of conjugate gradients, from its last value toward its draw
# or its mode. A large one does not quite get there, so its draws vary too little.
_STEPS = 8
# For `final_beta`: MCEM's rounds for the codes, the steps of EM for β, and the share of γ.
_ROUNDS, _EM_STEPS, _GAMMA_SHARE = 16, 30, 0.25


class ChainLearner:
    """The state of a run.

    The pixels' precision has a flat prior up to the value that the `decoder` starts with. Without
    that limit the switches come to fit every pixel, stop moving, and leave the codes to chance.

    Args:
        decoder: The weights to start from.
        pixels: A row for each image.
        margins: The labels and their SVMs, or None.
        draws: Whether the weights are drawn, as in Gibbs sampling.
        seed: Fixes every draw.
    """

    def __init__(
        self,
        decoder: LinearDecoder,
        pixels: np.ndarray,
        margins: Margins | None,
        draws: bool,
        seed: int,
    ) -> None:
        self.decoder, self.margins, self._limit = decoder, margins, decoder.precision
        starts = range(0, len(pixels), _IMAGES_IN_A_CHAIN)
        self._rows = [slice(start, start + _IMAGES_IN_A_CHAIN) for start in starts]
        self.chains = [Chain(decoder, pixels[rows], (seed, 1, rows.start)) for rows in self._rows]
        self._random = np.random.default_rng(seed)
        self._for_weights = self._random if draws else None
        self.squared_error = np.nan

    @property
    def codes(self) -> np.ndarray:
        """Every image's code."""
        return np.concatenate([chain.codes for chain in self.chains])

    def _update_dictionary(self, number: int) -> None:
        decoder, start = self.decoder, self.decoder.stages[number].dictionary

        def pulled(each: Any) -> Any:
            parts = (
                decoder.to_dictionary(number, each(c), c.codes, c.switches) for c in self.chains
            )
            return decoder.precision * sum(parts)

        def curvature(dictionary: np.ndarray) -> np.ndarray:
            tried = decoder.with_dictionary(number, dictionary[0])
            return dictionary + pulled(lambda chain: tried.down(chain.codes, chain.switches)[0])

        if self._for_weights:
            target = pulled(Chain.noisy_pixels) + self._random.standard_normal(start.shape, "f")
        else:
            target = pulled(lambda chain: chain.pixels)
        found = solve(curvature, target[None], start[None], 1e-3, _STEPS)[0]
        self.decoder = decoder.with_dictionary(number, found)

    def _update_precision(self) -> None:
        """Given all else, it has a gamma distribution that is cut off at the limit."""
        gaps = (c.pixels - self.decoder.down(c.codes, c.switches)[0] for c in self.chains)
        rate = sum(float(np.square(each).sum()) for each in gaps) / 2 + 1e-12
        half = sum(chain.pixels.size for chain in self.chains) / 2
        self.squared_error, precision = rate / half, half / rate
        if self._for_weights and (below := special.gammainc(half + 1, rate * self._limit)):
            precision = special.gammaincinv(half + 1, below * (1 - self._random.random())) / rate
        self.decoder = dataclasses.replace(
            self.decoder, precision=min(float(precision), self._limit)
        )

    def sweep(self) -> None:
        """Update everything once."""
        margins = self.margins
        if margins:
            margins.update_scales(self.codes, self._random)
        for chain, rows in zip(self.chains, self._rows, strict=True):
            chain.decoder = self.decoder
            chain.draw_codes(margins.pull(rows) if margins else None)
            chain.draw_switches()
        for number in range(len(self.decoder.stages)):
            self._update_dictionary(number)
        self._update_precision()
        if margins:
            codes = self.codes
            margins.update_scales(codes, self._for_weights)
            margins.update_beta(codes, self._for_weights)


def final_beta(decoder: LinearDecoder, pixels: np.ndarray, margins: Margins, seed: int) -> Any:
    """β's mode for codes that are inferred without their labels, as those of new images will be.

    The sweeps' own β has seen only single draws of codes that knew their labels, and errs far more.
    """
    known = np.flatnonzero(margins.signs.any(axis=1))
    parts = np.array_split(known, -(-len(known) // _IMAGES_IN_A_CHAIN))
    codes = np.concatenate([mcem(Chain(decoder, pixels[rows], seed), _ROUNDS) for rows in parts])
    final = Margins(margins.signs[known], margins.beta, _GAMMA_SHARE * margins.gamma)
    for _ in range(_EM_STEPS):
        final.update_scales(codes, None)
        final.update_beta(codes, None)
    return final.beta
