"""Counting a model's answers, and noticing when the images have drifted from its training set."""

import collections
import math

from dgdn_runtime.predictor import Prediction, Predictor
from dgdn_runtime.rule import USUAL_FALSE_ALARMS

# Novel images are too many at this many times their usual share, if that cannot be chance.
_DRIFT_FACTOR, _CHANCE = 5, 1e-3
_CLASSES_LISTED = 20


class Tally:
    """Counts the results of the model `served`. `str` gives them as `dgdn predict` ends with them.

    Attributes:
        images: How many results were added.
        classes: How many of them got each class.
        unsure: How many are for a person to decide.
        novel: How many are unlike the training images.
        changed: How many are so as a whole, and not only in a few places.
    """

    def __init__(self, served: Predictor) -> None:
        self.images = self.unsure = self.novel = self.changed = self._measured = 0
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
        self.changed += bool(result.drifted)
        self._measured += result.drifted is not None
        return result

    @property
    def drifted(self) -> bool:
        """Whether half of the images or more have changed as a whole.

        Defects change a few places, of some images. A model that does not measure the whole image
        can only go by the share of novel ones.
        """
        if self._measured:
            return self._too_many(self.changed) and 2 * self.changed >= self.images
        inspects = "label" not in self._fields and "caption" not in self._fields
        return self._too_many(self.novel) and (2 * self.novel > self.images or not inspects)

    def _too_many(self, count: int) -> bool:
        usual, share = self.usual_novel, count / max(self.images, 1)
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
        usual = f"far more images are novel than the {self.usual_novel:.1%} in training"
        if self.drifted and self._measured:
            text += f" Warning: {usual}, and" if self._too_many(self.novel) else " Warning:"
            text += (
                f" {self.changed:,} of the images have changed as a whole. The camera, the light "
                "or the product seems to differ, so the model's estimates no longer hold. Put that "
                "right, or train it again with some of the new images."
            )
        elif self.drifted:
            text += (
                f" Warning: {usual}. Look at some of them. If they are not faulty, the camera, the "
                "light or the product has changed, and the model's estimates no longer hold: train "
                "it again with some of the new images."
            )
        elif self._too_many(self.novel) and 2 * self.changed > self.novel:
            text += f" Note that {usual}, and differ as a whole. Look at some of them."
        elif self._too_many(self.novel):
            text += f" Note that {usual}. That points to defects, and not to a changed camera."
        return text
