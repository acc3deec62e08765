"""All that a model in closed form computes from a backbone's features, as one formula."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dgdn_runtime.rule import Rule, Tagging
from keras_dgdn.learning.density import SHARPNESS, Density, Places
from keras_dgdn.learning.linear_code import LinearCode
from keras_dgdn.learning.typical import Typical
from keras_dgdn.tracing.numpy_ops import Ops, Value


def explained(ops: Ops, probabilities: Value, rule: Rule) -> Value:
    """Give the weights on the classes whose sum a heat map shows.

    They take the model's answer, less the mean of all the classes. Where an image may have several
    labels, they take the likeliest class alone.
    """
    best = ops.cast(probabilities >= ops.max(probabilities, axis=1, keepdims=True), "float32")
    if isinstance(rule, Tagging):
        return best
    for number, threshold, _ in reversed(rule.catches):
        own = np.float32(np.arange(probabilities.shape[1]) == number)
        best = ops.where(probabilities[:, number : number + 1] >= threshold, own, best)
    return best - ops.mean(best, axis=1, keepdims=True)


class Standard(NamedTuple):
    """Turns a sign of novelty into standard deviations from its mean over held-out images."""

    centre: Value
    factor: Value

    @classmethod
    def of(cls, signs: np.ndarray) -> "Standard":
        """Fit the scale to the signs of held-out images."""
        return cls(signs.mean(), 1 / (signs.std() + np.float32(1e-2)))

    def __call__(self, signs: Value) -> Value:
        return (signs - self.centre) * self.factor


class LinearWeights(NamedTuple):
    """Each class's weights: on an image's description, and on one patch for the heat map."""

    kernel: Value
    bias: Value
    spread: Value

    def logits(self, ops: Ops, descriptions: Value) -> Value:
        """Give the classes' logits, before any temperature."""
        return ops.matmul(descriptions, self.kernel) + self.bias

    def heat(self, ops: Ops, places: Places, chosen: Value) -> Value:
        """Give what each place adds to the logits, summed over the classes with these weights."""
        residuals, surprise, switches = places
        (_, count, channels), kinds = residuals.shape, len(SHARPNESS)
        columns = ops.transpose(self.kernel[-kinds * channels - 1 :], (1, 0))
        weights, spread = ops.matmul(chosen, columns), ops.transpose(self.spread, (1, 0))
        spread = ops.reshape(ops.matmul(chosen, spread), (-1, 1, channels))
        rows = ops.concatenate(
            [ops.reshape(weights[:, :-1], (-1, kinds, channels)), spread], axis=1
        )
        added = ops.transpose(ops.matmul(residuals, ops.transpose(rows, (0, 2, 1))), (0, 2, 1))
        excess = surprise - ops.mean(surprise, axis=1, keepdims=True)
        found = ops.sum(switches * added[:, :kinds], axis=1) + added[:, kinds] / float(count)
        return found + switches[:, 0] * excess * weights[:, -1:]


@dataclasses.dataclass(frozen=True)
class ClosedForm:
    """The parts of a solved model. Their values are arrays, or a Keras model's variables.

    Attributes:
        grid: How many patches an image has, down and across.
        code: Gives the codes of some descriptions.
        standard: The scale of the novelty score.
        typical: In a classifier, the usual summaries of an image as a whole.
        linear: In a classifier, the classes' weights.
        temperature: What a classifier's logits are divided by.
    """

    grid: tuple[int, ...]
    density: Density
    code: LinearCode | Callable[[Ops, Value], Value]
    standard: Standard
    typical: Typical | None = None
    linear: LinearWeights | None = None
    temperature: Value = 1.0

    def novelty(self, ops: Ops, descriptions: Value) -> Value:
        """Score each image's surprise or, if that is larger, its strangeness as a whole."""
        sign = descriptions[:, -1]
        if self.typical:
            sign = ops.maximum(sign, self.typical.sign(ops, descriptions))
        return self.standard(sign)

    def outputs(
        self, ops: Ops, features: Value, rule: Rule, novel_above: float | None, shown: Value = None
    ) -> dict[str, Value]:
        """Give an export's outputs, in their order. Without a threshold, they have no novelty.

        The heat map weighs the classes by `shown`, or else as `explained` does.
        """
        places, heat = self.density.places(ops, features), None
        descriptions = self.density.describe(ops, features, places)
        found = {"code": self.code(ops, descriptions)}
        if novel_above is not None:
            score = self.novelty(ops, descriptions)
            found |= {"novel": score > novel_above, "novelty": score}
            heat = None if self.linear else self.standard(places.log_surprise)
        if self.linear:
            logits = self.linear.logits(ops, descriptions) / self.temperature
            found["probabilities"] = (ops.sigmoid if isinstance(rule, Tagging) else ops.softmax)(
                logits
            )
            if max(self.grid) > 1:
                shown = explained(ops, found["probabilities"], rule) if shown is None else shown
                heat = self.linear.heat(ops, places, shown)
        return found if heat is None else found | {"heat": ops.reshape(heat, (-1, *self.grid))}


def save_assets(folder: Path, *parts: Typical | LinearCode | None) -> None:
    """Write the parts that a `.keras` file holds beside its weights, as a file for each array."""
    for part in filter(None, parts):
        for name, array in part._asdict().items():
            np.save(folder / f"{name}.npy", array, allow_pickle=False)


def load_assets(folder: Path) -> tuple[Typical | None, LinearCode | None]:
    """Read what `save_assets` wrote. A part that is not there is None."""

    def arrays(names: tuple[str, ...]) -> list[np.ndarray]:
        paths = [folder / f"{name}.npy" for name in names]
        return [np.load(path, allow_pickle=False) for path in paths] if paths[0].exists() else []

    typical, code = arrays(Typical._fields), arrays(LinearCode._fields)
    return Typical(*typical) if typical else None, LinearCode(*code) if code else None
