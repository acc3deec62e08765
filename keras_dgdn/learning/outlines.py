"""A class for each pixel. The patches say what a place is, and the pixels exactly where it ends.

Ridge regression gives each patch a score for each class. A small network then judges each pixel by
those scores and by its `cues`. It learns from scores of patches that the regression had not seen.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy
from PIL import Image

from dgdn_runtime import masks
from keras_dgdn.data.images import sample
from keras_dgdn.features.backbone import resize
from keras_dgdn.features.depths import DepthMaps
from keras_dgdn.learning import cues, perceptron
from keras_dgdn.tracing import numpy_ops
from keras_dgdn.tracing.numpy_ops import Ops, Value

_FOLDS, _BLOCK = 5, 2
# The penalty, for channels of a variance of one. Where few patches are known, it is their number.
_PENALTY = 2000
# A patch counts in full once this share of its pixels is known.
_ENOUGH_KNOWN = 0.25
# A pixel is drawn in proportion to its class's count to this power, so that thin classes show.
_EVENING = -0.3
# Patches keep their image's mean only if that lowers the held-out error to this share.
_CLEARLY = 0.85
# In a mask, a piece of at most so many pixels may be a slip of the hand.
_DOT = 4


class Budget(NamedTuple):
    """How much a learner looks at. The labelling page gives it less, to stay quick."""

    patches: int = 16_000
    pixels: int = 100_000
    steps: int = 800
    centrings: Sequence[int] = (1, 0)


QUICK = Budget(patches=3000, pixels=20_000, steps=250, centrings=(1,))


class Outliner(NamedTuple):
    """The solved model.

    Attributes:
        centring: It is 1 where each image's mean patch and its plain colours are left out, which
            suits objects under changing stains or light. It is 0 where a class can fill an image.
        kernel: With the `bias`, it takes a patch to its scores.
        least_areas: For each class, the area below which a piece is a speck.
        hidden: This and the rest are the `perceptron.Layers` that judge a pixel.
    """

    centring: np.ndarray
    kernel: np.ndarray
    bias: np.ndarray
    least_areas: np.ndarray
    hidden: np.ndarray
    hidden_bias: np.ndarray
    last: np.ndarray
    last_bias: np.ndarray

    def scores(self, ops: Ops, patches: Value) -> Value:
        """Give each patch's score for each class, which is about its share of the patch."""
        return ops.matmul(_centred(ops, patches, self.centring), self.kernel) + self.bias

    def outputs(self, ops: Ops, backbone: DepthMaps, features: Value) -> dict[str, Value]:
        """Give an export's outputs."""
        patches, pixels = backbone.split(ops, features)
        of_classes = cues.of_classes(
            ops, pixels, self.scores(ops, patches), backbone.patch_shape[:2]
        )
        planes = [of_classes, cues.of_texture(ops, pixels), pixels * (1 - float(self.centring))]
        height, width = pixels.shape[2:]
        flat = ops.reshape(ops.concatenate(planes, axis=1), (-1, len(self.hidden), height * width))
        hidden = ops.maximum(ops.matmul(self.hidden.T, flat) + self.hidden_bias[:, None], 0.0)
        shares = ops.softmax(ops.matmul(self.last.T, hidden) + self.last_bias[:, None], axis=1)
        code = ops.mean(patches, axis=1)[:, -backbone.depths[-1] :]
        return {"code": code, "shares": ops.reshape(shares, (-1, len(self.bias), height, width))}

    def stated(self) -> dict[str, Any]:
        """Give its part of an export's metadata."""
        return {"least_areas": tuple(self.least_areas.tolist())}

    def mask(self, backbone: DepthMaps, features: np.ndarray) -> np.ndarray:
        """Give the class of each pixel of one image, as the runtime does at the model's size."""
        shares = self.outputs(numpy_ops, backbone, features)["shares"][0]
        return masks.without_specks(shares, self.least_areas.tolist()).argmax(axis=0).astype("int8")


def _centred(ops: Ops, patches: Value, centring: Value) -> Value:
    return patches - ops.mean(patches, axis=1, keepdims=True) if centring else patches


class Example:
    """One image with its mask, which has the model's height and width, and -1 for unknown."""

    def __init__(
        self, backbone: DepthMaps, features: np.ndarray, mask: np.ndarray, classes: int
    ) -> None:
        self.features, self.mask = features[None], mask
        self.patches, self.pixels = backbone.split(numpy_ops, self.features)
        planes = np.float32(mask[None, :, :, None] == np.arange(classes))
        shares = resize(numpy_ops, planes, backbone.patch_shape[:2], Image.Resampling.BOX)
        known = (shares := shares.reshape(-1, classes)).sum(axis=1, keepdims=True)
        self.shares, self.weights = shares / known.clip(1e-6), np.minimum(1, known / _ENOUGH_KNOWN)
        self.counts = np.bincount(mask[mask >= 0], minlength=classes)
        pieces = (scipy.ndimage.label(mask == n, np.ones((3, 3)))[0] for n in range(classes))
        self.areas = [np.bincount(own.ravel())[1:] for own in pieces]
        # The pixels are drawn once, in an order of which any start is a fair draw.
        known, random = np.flatnonzero(mask >= 0), np.random.default_rng(0)
        chances = self.counts[mask.flat[known]] ** _EVENING
        self.drawn = (
            random.choice(known, Budget().pixels // 4, p=chances / chances.sum())
            if len(known)
            else known
        )
        self.textures = self.at_drawn(cues.of_texture(numpy_ops, self.pixels))

    def at_drawn(self, planes: np.ndarray, count: int | None = None) -> np.ndarray:
        """Give a row of these planes' values for each of the first so many drawn pixels."""
        return planes.reshape(planes.shape[1], -1)[:, self.drawn[:count]].T


class _Regression(NamedTuple):
    """A kernel whose last row is the bias: for all the patches, and without each fold."""

    error: float
    centring: int
    kernel: np.ndarray
    without: np.ndarray


def _turns(examples: Sequence[Example], units: np.ndarray, grid: Sequence[int]) -> np.ndarray:
    """Each patch's fold. That is its group's, unless some class is in too few groups for that."""
    present = np.array([each.counts > 0 for each in examples])
    if all(len(np.unique(units[own])) > 2 for own in present.T if own.any()):
        return (
            np.unique(units, return_inverse=True)[1].repeat(np.prod(grid)).reshape(len(units), -1)
            % _FOLDS
        )
    rows, columns = np.indices(grid).reshape(2, -1) // _BLOCK
    return (2 * rows + columns + np.arange(len(units))[:, None]) % _FOLDS


def _regression(
    examples: Sequence[Example], turns: np.ndarray, depths: Sequence[int], centring: int, most: int
) -> _Regression:
    rows = [
        sample(np.flatnonzero(each.weights), max(1, most // len(examples))) for each in examples
    ]
    x, y, weights, turn = (
        np.concatenate([whole[own] for whole, own in zip(wholes, rows, strict=True)])
        for wholes in (
            (_centred(numpy_ops, each.patches, centring)[0] for each in examples),
            (each.shares for each in examples),
            (np.sqrt(each.weights) for each in examples),
            turns,
        )
    )
    stages = np.split(examples[0].patches[0], np.cumsum(depths)[:-1], axis=1)
    factors = np.repeat([1 / (stage.std() + 1e-6) for stage in stages], depths).astype("float32")
    centre = x.mean(axis=0)
    # The constant column is so large that the penalty hardly holds the bias back.
    x, y = (
        np.hstack([(x - centre) * factors, np.full((len(x), 1), 30, "float32")]) * weights,
        y * weights,
    )
    grams, sums = (
        [x[own].T @ other[own] for own in (turn == n for n in range(_FOLDS))] for other in (x, y)
    )
    gram, total = (
        sum(grams) + min(_PENALTY, len(x)) * np.eye(x.shape[1], dtype="float32"),
        sum(sums),
    )
    systems = [(gram, total), *((gram - a, total - b) for a, b in zip(grams, sums, strict=True))]
    solved = np.array([scipy.linalg.cho_solve(scipy.linalg.cho_factor(a), b) for a, b in systems])
    error = sum(np.square(x[turn == n] @ solved[n + 1] - y[turn == n]).sum() for n in range(_FOLDS))
    kernels = solved[:, :-1] * factors[:, None]
    solved = np.concatenate([kernels, 30 * solved[:, -1:] - centre[None] @ kernels], axis=1)
    return _Regression(error, centring, solved[0], solved[1:])


def _least_area(examples: Sequence[Example], number: int) -> float:
    """It lies well below the pieces that the masks have of this class, apart from stray dots."""
    areas = np.concatenate([each.areas[number] for each in examples])
    areas = areas[areas > _DOT]
    return min(np.median(areas) / 10, np.quantile(areas, 0.1) / 2) if len(areas) else 0


def fit(
    backbone: DepthMaps,
    examples: Sequence[Example],
    units: np.ndarray,
    seed: int = 0,
    budget: Budget = Budget(),  # noqa: B008
) -> Outliner:
    """Solve the model. `units` has a number for each example, which those of one group share."""
    grid, rows, labels = backbone.patch_shape[:2], [], []
    units = units[[each.counts.any() for each in examples]]  # A mask may be unknown all over.
    examples = [each for each in examples if each.counts.any()]
    turns = _turns(examples, units, grid)
    tried = (
        _regression(examples, turns, backbone.depths, each, budget.patches)
        for each in budget.centrings
    )
    best = min(tried, key=lambda each: each.error * (_CLEARLY if each.centring else 1))
    count = budget.pixels // len(examples)
    for each, turn in zip(examples, turns, strict=True):
        scores = (
            _centred(numpy_ops, each.patches, best.centring) @ best.without[:, :-1]
            + best.without[:, -1:]
        )
        unseen = cues.of_classes(
            numpy_ops, each.pixels, scores[turn, np.arange(len(turn))][None], grid
        )
        colours = each.at_drawn(each.pixels, count) * (1 - best.centring)
        rows.append(np.hstack([each.at_drawn(unseen, count), each.textures[:count], colours]))
        labels.append(each.mask.flat[each.drawn[:count]])
    layers = perceptron.fit(
        np.vstack(rows), np.concatenate(labels), best.kernel.shape[1], budget.steps, seed
    )
    least = [0, *(_least_area(examples, number) for number in range(1, best.kernel.shape[1]))]
    arrays = best.centring, best.kernel[:-1], best.kernel[-1], least, *layers
    return Outliner(*(np.asarray(each, "float32") for each in arrays))
