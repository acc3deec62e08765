"""From a classifier's probabilities to its answer, and to whether a person must look."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

# Unless another share was asked for, this share of images like the training set is flagged.
USUAL_FALSE_ALARMS = 0.01


class Catch(NamedTuple):
    """The class with this number is given from this probability up, to find the share `recall`."""

    number: int
    threshold: float
    recall: float


@dataclasses.dataclass(frozen=True)
class Rule:
    """The thresholds that a model obeys. With none of them, its answer is the most likely class.

    Attributes:
        catches: The classes that must be found. An image that passes several gets the first.
        max_error: The error that the sure answers are to keep to, if one was asked for.
        sure_from: The least confidence of a sure answer. Above 1, no answer is sure.
        false_alarms: The share of usual images that novelty is to flag, if one was asked for.
        weights: Where some classes are rare, a factor for each class's probability. The answer is
            then the class with the largest product, so that a rare class is not drowned.
    """

    catches: tuple[Catch, ...] = ()
    max_error: float | None = None
    sure_from: float = 0.0
    false_alarms: float | None = None
    weights: tuple[float, ...] = ()

    @property
    def doubts(self) -> bool:
        """Whether an answer can be unsure for its probability, and not only for its novelty."""
        return self.sure_from > 0 or self.max_error is not None

    def plain(self) -> "Rule":
        """The rule of the same model without any threshold."""
        return type(self)(weights=self.weights)

    def choose(self, probabilities: np.ndarray) -> np.ndarray:
        """The answer for each row of probabilities, as a class's number."""
        chosen = (probabilities * np.array(self.weights or 1, probabilities.dtype)).argmax(axis=1)
        for number, threshold, _ in reversed(self.catches):
            chosen[probabilities[:, number] >= threshold] = number
        return chosen

    def confidence(self, probabilities: np.ndarray) -> np.ndarray:
        """The probability that each answer is right."""
        return probabilities[np.arange(len(probabilities)), self.choose(probabilities)]

    def right(self, chosen: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Whether each answer agrees with its label."""
        return chosen == y

    def column(self, labels: np.ndarray, number: int) -> np.ndarray:
        """For labels or answers, and one class: 1 where it applies, 0 where not, -1 if unknown."""
        return (labels == number).astype("int8")

    def numbers(self, label: Any) -> list[int]:
        """The classes of one label or answer."""
        return [int(label)]

    def sure(self, probabilities: np.ndarray, novel: np.ndarray | None) -> np.ndarray | None:
        """Whether each answer may be taken without a person. It is None if nothing could tell."""
        if novel is None and not self.doubts:
            return None
        sure = self.confidence(probabilities) >= self.sure_from
        return sure if novel is None else sure & ~novel

    def to_json(self) -> dict[str, Any]:
        """The form in which files hold it."""
        catches = [each._asdict() for each in self.catches]
        found = vars(self) | {"catches": catches, "multi_label": isinstance(self, Tagging)}
        return {name: value for name, value in found.items() if value or name != "weights"}

    @classmethod
    def from_json(cls, fields: dict[str, Any], classes: int) -> "Rule":
        """Read that form, for a model with so many classes. Raises `ValueError` or `TypeError`."""
        catches = tuple(Catch(**each) for each in fields["catches"])
        kind = Tagging if (fields := dict(fields)).pop("multi_label", False) else Rule
        weights = tuple(map(float, fields.get("weights", ())))
        rule = dataclasses.replace(kind(**fields), catches=catches, weights=weights)
        if len(weights) not in (0, classes) or not all(0 < each < 1e30 for each in weights):
            raise ValueError("the classes' weights do not fit the classes")
        shares = [rule.max_error or 0, rule.false_alarms or 0, rule.sure_from / 2]
        shares += [share for each in rule.catches for share in each[1:]]
        numbers = [each.number for each in rule.catches]
        if not all(0 <= share <= 1 for share in shares):
            raise ValueError("a threshold is out of range")
        if not all(isinstance(number, int) and 0 <= number < classes for number in numbers):
            raise ValueError("a threshold is for a class that the model lacks")
        return rule


class Tagging(Rule):
    """The rule where several classes may apply. A label or an answer is a row, of 1 for yes."""

    def choose(self, probabilities: np.ndarray) -> np.ndarray:
        least = np.full(probabilities.shape[1], 0.5, probabilities.dtype)
        for number, threshold, _ in self.catches:
            least[number] = min(0.5, threshold)
        return (probabilities >= least).astype("int8")

    def confidence(self, probabilities: np.ndarray) -> np.ndarray:
        return np.where(self.choose(probabilities), probabilities, 1 - probabilities).prod(axis=1)

    def right(self, chosen: np.ndarray, y: np.ndarray) -> np.ndarray:
        return ((chosen == y) | (y < 0)).all(axis=1)

    def column(self, labels: np.ndarray, number: int) -> np.ndarray:
        return labels[:, number]

    def numbers(self, label: Any) -> list[int]:
        return np.flatnonzero(label == 1).tolist()
