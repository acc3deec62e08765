"""Counting a model's answers, and noticing when the images have drifted from its training set."""

import collections
import math

from dgdn_runtime.predictor import Prediction, Predictor
from dgdn_runtime.rule import USUAL_FALSE_ALARMS

# Drift is this many times the usual share of novel images, and too many to be chance.
_DRIFT_FACTOR, _CHANCE = 5, 1e-3
_CLASSES_LISTED = 20


class Tally:
    """Counts the results of the model `served`. `str` gives them as `dgdn predict` ends with them.

    Attributes:
        images: How many results were added.
        classes: How many of them got each class.
        unsure: How many are for a person to decide.
        novel: How many are unlike the training images.
    """

    def __init__(self, served: Predictor) -> None:
        self.images = self.unsure = self.novel = 0
        self.classes: collections.Counter[str] = collections.Counter()
        self._fields, rule = served.fields, served.metadata.rule
        self.usual_novel = (rule and rule.false_alarms) or USUAL_FALSE_ALARMS

    def add(self, result: Prediction) -> Prediction:
        """Count a result, and return it."""
        self.images += 1
        one = [] if result.label is None else [result.label]
        self.classes.update(one if result.labels is None else result.labels)
        self.unsure += result.sure is False
        self.novel += bool(result.novel)
        return result

    @property
    def drifted(self) -> bool:
        """Whether far more of the images are novel than of those like the training set."""
        usual, share = self.usual_novel, self.novel / max(self.images, 1)
        if share < min(_DRIFT_FACTOR * usual, (1 + usual) / 2):
            return False
        # This is Chernoff's bound on the chance of so many.
        gap = sum(a * math.log(a / b) for a, b in ((share, usual), (1 - share, 1 - usual)) if a)
        return self.images * gap >= -math.log(_CHANCE)

    def __str__(self) -> str:
        counts = [f"{name} {n:,}" for name, n in self.classes.most_common(_CLASSES_LISTED)]
        if more := len(self.classes) - len(counts):
            counts.append(f"{more:,} more classes")
        text = f"{self.images:,} image{'s' * (self.images != 1)}"
        text += f": {', '.join(counts)}." if counts else "."
        for field, word, count in (("sure", "Unsure", self.unsure), ("novel", "Novel", self.novel)):
            if field in self._fields and self.images:
                text += f" {word}: {count:,} ({count / self.images:.1%})."
        if self.drifted:
            text += (
                f" Warning: far more images are novel than the {self.usual_novel:.1%} in training. "
                "If the camera, the light or the product has changed, the model's estimates no "
                "longer hold: train it again with some of the new images."
            )
        return text
