"""What a served model says about some images of a split."""

from typing import Any, NamedTuple

import numpy as np

from dgdn_runtime.predictor import Predictor
from dgdn_runtime.rule import Rule
from keras_dgdn.data.images import Split


class Outcome(NamedTuple):
    """The outputs of a model that obeys `rule`, for each of the split's `rows`."""

    split: Split
    rows: np.ndarray
    rule: Rule | None
    probabilities: Any = None
    code: Any = None
    novel: np.ndarray | None = None
    novelty: np.ndarray | None = None
    unusual: np.ndarray | None = None
    value: Any = None

    @property
    def y(self) -> np.ndarray:
        """The label of each of the rows."""
        return self.split.labels[self.rows]

    @property
    def units(self) -> np.ndarray:
        """A number for each image, which those of one group share."""
        return self.split.files.subset(self.rows).grouping().units

    @property
    def guesses(self) -> np.ndarray:
        """The answer for each of the rows, after the thresholds."""
        return (self.rule or Rule()).choose(self.probabilities)

    @property
    def right(self) -> np.ndarray:
        """Where the guess is the label."""
        return (self.rule or Rule()).right(self.guesses, self.y)


def predict(predictor: Predictor, split: Split, rows: np.ndarray) -> Outcome:
    """Run `rows` through the model, a batch at a time."""
    about, size = predictor.metadata, predictor.batch_size
    parts: dict[str, list[np.ndarray]] = {}
    for start in range(0, len(rows), size):
        batch = about.preprocessing.cast(split.x[rows[start : start + size]])
        outputs = predictor.run(batch)
        for name, values in (outputs | {"unusual": predictor.unusual(batch)}).items():
            if name in Outcome._fields and values is not None:
                parts.setdefault(name, []).append(values)
    return Outcome(split, rows, about.rule, **{n: np.concatenate(p) for n, p in parts.items()})
