"""All that a model in closed form computes from a backbone's features, as one formula."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dgdn_runtime.rule import Rule, Tagging
from keras_dgdn.learning import guarding
from keras_dgdn.learning.density import SHARPNESS, Density, Mixture, Places
from keras_dgdn.learning.linear_code import LinearCode
from keras_dgdn.learning.typical import Typical
from keras_dgdn.tracing.numpy_ops import Ops, Value


def explained(ops: Ops, probabilities: Value, rule: Rule) -> Value:
    """Give the weights on the classes whose sum a heat map shows.

    They take the model's answer, less the mean of all the classes. Where an image may have several
    labels, they take the likeliest class alone.
    """
    weighed = probabilities * np.array(rule.weights, "float32") if rule.weights else probabilities
    best = ops.cast(weighed >= ops.max(weighed, axis=1, keepdims=True), "float32")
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
        residuals, surprise, switches, _ = places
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
        good: In a classifier whose density is that of one class of good images, that class.
    """

    grid: tuple[int, ...]
    density: Density
    code: LinearCode | Callable[[Ops, Value], Value]
    standard: Standard
    typical: Typical | None = None
    linear: LinearWeights | None = None
    temperature: Value = 1.0
    good: int | None = None

    def logits(self, ops: Ops, descriptions: Value) -> Value:
        """Give a classifier's logits, before the temperature."""
        assert self.linear
        logits = self.linear.logits(ops, descriptions)
        return guarding.guarded(ops, logits, descriptions[:, -1:], self.good)

    def _class_heat(self, ops: Ops, places: Places, descriptions: Value, shown: Value) -> Value:
        """What the guard takes from the good class goes to the most surprising places."""
        assert self.linear
        heat = self.linear.heat(ops, places, shown)
        if self.good is None:
            return heat
        logits = self.linear.logits(ops, descriptions)
        taken = guarding.excess(ops, logits, descriptions[:, -1:], self.good)
        return heat - taken * shown[:, self.good : self.good + 1] * places.switches[:, 0]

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
            found |= {} if places.drift is None else {"drift": places.drift}
            heat = None if self.linear else self.standard(places.log_surprise)
        if self.linear:
            logits = self.logits(ops, descriptions) / self.temperature
            found["probabilities"] = (ops.sigmoid if isinstance(rule, Tagging) else ops.softmax)(
                logits
            )
            if max(self.grid) > 1:
                shown = explained(ops, found["probabilities"], rule) if shown is None else shown
                heat = self._class_heat(ops, places, descriptions, shown)
        return found if heat is None else found | {"heat": ops.reshape(heat, (-1, *self.grid))}


class Assets(NamedTuple):
    """The parts that a `.keras` file holds beside its weights, as a file for each array."""

    typical: Typical | None = None
    code: LinearCode | None = None
    mixture: Mixture | None = None

    def save(self, folder: Path) -> None:
        """Write the parts that there are."""
        for part in (self.typical, self.code, self.mixture):
            for name, array in part._asdict().items() if part else ():
                np.save(folder / f"{name}.npy", array, allow_pickle=False)

    @classmethod
    def load(cls, folder: Path) -> "Assets":
        """Read what `save` wrote."""

        def part(kind: Any) -> Any:
            paths = [folder / f"{name}.npy" for name in kind._fields]
            arrays = (np.load(path, allow_pickle=False) for path in paths)
            return kind(*arrays) if paths[0].exists() else None

        return cls(part(Typical), part(LinearCode), part(Mixture))
