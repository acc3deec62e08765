"""An interval for any score, from drawing the scored images' groups again and again."""

from collections.abc import Callable

import numpy as np
from scipy import special

_DRAWS, _LEAST_GROUPS = 200, 3


def interval(score: Callable[[np.ndarray], float], units: np.ndarray) -> list[float] | None:
    """Give the 95% interval of a score of some rows, or None if there are too few groups."""
    order = np.argsort(units, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(units[order])) + 1)
    if (count := len(groups)) < _LEAST_GROUPS:
        return None
    draws = np.random.default_rng(0).integers(count, size=(_DRAWS, count))
    spread = np.std([score(np.concatenate([groups[n] for n in draw])) for draw in draws])
    reach = special.stdtrit(count - 1, 0.975) * spread * np.sqrt(count / (count - 1))
    return [float(score(order) + side * reach) for side in (-1, 1)]
