"""How high the score of a good image may be, judging by held-out images that are meant to be good.

Some of those may be *strays*: faulty parts that were taken for good, or rare mishaps of the camera.
No test can tell a stray from the tail of the good images. So the bulk of the scores sets a limit,
and whatever lies beyond it is taken for a stray.
"""

import math

import numpy as np
from scipy import special

from dgdn_runtime.rule import USUAL_FALSE_ALARMS
from keras_dgdn.tracing.numpy_ops import Value

# Each product's scores are scaled so that the usual one is 0, and the usual threshold is this.
LIMIT = 3.0
# A stray lies so many standard deviations above the median. In the training splits of four sets
# in five, one or two good images in a hundred did. At most this share of the images are strays.
_STRAY_DEVIATIONS, _MOST_STRAYS = 2.9, 0.1
# A deviation read off the quartiles is as sure as a plain one from this share of the images.
_EFFICIENCY = 0.37
# Beyond the limit, the share of good images falls by a factor of e over about so many units.
_TAIL = 0.9
# Where the good images are all but equal, the threshold is still this far above their log distance.
_LEAST_REACH = 0.1


def usually_novel_above(scores: np.ndarray) -> float:
    """Give the threshold of novelty where no share was asked for, from held-out images' scores.

    A few scores seldom reach as far as the usual share of false alarms. So the threshold is never
    below what a normal distribution predicts.
    """
    if (count := len(scores)) < 2:
        return float(scores[0])
    reach = special.stdtrit(count - 1, 1 - USUAL_FALSE_ALARMS) * np.sqrt(1 + 1 / count)
    ranked = np.quantile(scores, min(1, (1 - USUAL_FALSE_ALARMS) * (count + 1) / count))
    return float(max(ranked, scores.mean() + reach * scores.std(ddof=1)))


def stray_above(scores: np.ndarray) -> float:
    """Give the score above which an image is a stray. With few images that is far out."""
    reach = special.stdtrit(_EFFICIENCY * len(scores), special.ndtr(_STRAY_DEVIATIONS))
    limit, least = np.inf, np.quantile(scores, 1 - _MOST_STRAYS, method="higher")
    for _ in range(2):  # The second time, the strays no longer move the quartiles.
        low, middle, high = np.quantile(scores[scores <= limit], [0.25, 0.5, 0.75])
        limit = max(least, middle + reach * max((high - low) / 1.349, 1e-2))
    return float(limit)


def line(scores: np.ndarray) -> tuple[float, float]:
    """Give the centre and the factor that take the median to 0 and the threshold to `LIMIT`."""
    centre, limit = np.median(scores), min(usually_novel_above(scores), stray_above(scores))
    return float(centre), LIMIT / max(limit - float(centre), _LEAST_REACH)


def on_line(scores: Value, centre: Value, factor: Value) -> Value:
    """Put scores on the scale that `line` gave."""
    return (scores - centre) * factor


def without_strays(scores: np.ndarray, share: float) -> np.ndarray:
    """Give scores on that scale as a promise of this share of false alarms should see them.

    As many strays as clean images would have stay, at the limit, and the others count as usual
    images. For a smaller share than the usual one, the limit lies farther out.
    """
    rare = min(share, USUAL_FALSE_ALARMS)
    limit = LIMIT + _TAIL * math.log(USUAL_FALSE_ALARMS / rare)
    strays, found = np.flatnonzero(scores > limit), np.minimum(scores, limit)
    found[strays[np.argsort(scores[strays])][math.ceil(rare * len(scores)) :]] = 0
    return found
