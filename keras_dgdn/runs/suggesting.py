"""Choosing the images that are most worth labelling next."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from dgdn_runtime import InputError
from dgdn_runtime.predictor import Predictor
from dgdn_runtime.rule import Rule
from keras_dgdn.checks import check_whole
from keras_dgdn.data import reading, tags
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.images import UNLABELED, Split, sample
from keras_dgdn.report import outcome, suggestions
from keras_dgdn.runs import tasks
from keras_dgdn.runs.progress import Reporter
from keras_dgdn.runs.request import Source

MAX_COUNT = 10_000
# Suggestions come from a sample of this many unlabeled images.
_CANDIDATES = 10_000


class Suggested(NamedTuple):
    """The model's guess for each suggested file, and the labels that there were already."""

    guesses: dict[str, str]
    catalogue: Catalogue

    def table(self) -> Iterator[list[Any]]:
        """The rows to fill in, and then all the old labels, so that the table replaces them."""
        one = self.catalogue.one
        kept = [True] * 3 + [bool(one("SELECT count(grp) FROM images"))]
        kept.append(bool(one("SELECT count(*) FROM images WHERE split != 'train'")))

        def row(*cells: Any) -> list[Any]:
            return [cell for cell, keep in zip(cells, kept, strict=True) if keep]

        yield row("file", "label", "guess", "group", "split")
        for name, guess in self.guesses.items():
            yield row(name, "", guess, one("SELECT grp FROM images WHERE name = ?", name), "train")
        known = "label NOT NULL OR grp NOT NULL OR (split != 'train' AND origin NOT NULL)"
        for name, label, *rest in self.catalogue.db.execute(
            f"SELECT name, label, grp, split FROM images WHERE {known} ORDER BY label IS NULL, name"
        ):
            if name not in self.guesses:
                yield row(name, label, "", *rest)


def _pick(predictor: Predictor, train: Split, count: int) -> list[tuple[int, list[int]]]:
    """The rows most worth labelling, each with the model's guess."""
    unlabeled = sample(np.flatnonzero(train.y == UNLABELED), max(_CANDIDATES, 2 * count))
    if not len(unlabeled):
        raise InputError("Expected unlabeled training images. Found that all are labeled.")
    found = outcome.predict(predictor, train, np.append(unlabeled, train.labeled(_CANDIDATES)))
    candidates, known = np.split(found.code, [len(unlabeled)])
    rule, guesses = found.rule or Rule(), found.guesses
    margins = suggestions.margins(
        found.probabilities[: len(unlabeled)], predictor.metadata.multi_label
    )
    picks = suggestions.choose(candidates, margins, known, count)
    return [(int(unlabeled[i]), rule.numbers(guesses[i])) for i in picks]


def suggest(
    predictor: Predictor, name: str, source: Source, count: int, reporter: Reporter
) -> Suggested:
    """Up to `count` suggestions from the classifier called `name`."""
    count = check_whole(count, "count", 1, MAX_COUNT)
    if not predictor.class_names:
        found = tasks.of_model(predictor.metadata).model_is
        raise InputError(f"Expected a model with classes in {name}. Found a model {found}.")
    catalogue, scale = (
        source.for_model(predictor.metadata).catalogue(),
        predictor.metadata.preprocessing,
    )
    train = reading.prepare(catalogue, like=scale, validation=0, track=reporter.track).train
    reporter.tell(catalogue)
    picks = _pick(predictor, train, count)
    spell: Any = tags.spell if catalogue.multi_label else "".join
    guesses = {train.files[row]: spell(predictor.class_names[n] for n in own) for row, own in picks}
    return Suggested(guesses, catalogue)
