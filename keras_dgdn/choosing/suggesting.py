"""Choosing the images that are most worth labelling next, as a list."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from dgdn_runtime import InputError
from dgdn_runtime.predictor import Predictor
from dgdn_runtime.rule import Rule, Tagging
from keras_dgdn.checks import check_whole
from keras_dgdn.choosing import describing, learner, picking
from keras_dgdn.choosing.space import Space
from keras_dgdn.data import reading, tags
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.images import AT_RANDOM, CHOSEN, UNLABELED, Split, is_labeled
from keras_dgdn.data.label_rows import PICKED
from keras_dgdn.data.shapes import Resizing
from keras_dgdn.data.source import AnyPath, Source
from keras_dgdn.data.tables import Columns
from keras_dgdn.judging import outcome
from keras_dgdn.progress.display import Watcher, reporting
from keras_dgdn.progress.reports import Progress, Reporter
from keras_dgdn.runs import tasks

MAX_COUNT = 10_000


class Suggested(NamedTuple):
    """Each suggested `file` with its `guess` and how it was `picked`, and the labels so far."""

    rows: list[dict[str, str]]
    catalogue: Catalogue

    def table(self) -> Iterator[list[Any]]:
        """The rows to fill in, and then all the old labels, so that the table replaces them."""
        one, suggested = self.catalogue.one, {row["file"] for row in self.rows}
        kept = [True] * 3 + [bool(one("SELECT count(grp) FROM images"))]
        kept += [bool(one("SELECT count(*) FROM images WHERE split != 'train'")), True]

        def row(*cells: Any) -> list[Any]:
            return [cell for cell, keep in zip(cells, kept, strict=True) if keep]

        yield row("file", "label", "guess", "group", "split", PICKED)
        for name, guess, picked in map(dict.values, self.rows):
            group = one("SELECT grp FROM images WHERE name = ?", name)
            yield row(name, "", guess, group, "train", picked)
        known = "label NOT NULL OR grp NOT NULL OR (split != 'train' AND origin NOT NULL)"
        for name, label, *rest in self.catalogue.db.execute(
            f"SELECT name, label, grp, split, picked FROM images WHERE {known} "
            "ORDER BY label IS NULL, name"
        ):
            if name not in suggested:
                yield row(name, label, "", *rest)


def _require_unlabeled(train: Split) -> None:
    if UNLABELED not in train.y:
        raise InputError("Expected unlabeled training images. Found that all are labeled.")


def _listed(
    train: Split, space: Space, beliefs: Any, names: list[str], rule: Rule, count: int
) -> list[dict[str, str]]:
    files, y = list(train.files), train.labels
    order, free = np.argsort([describing.lot(name).hex() for name in files]), ~is_labeled(y)
    spell: Any = tags.spell if isinstance(rule, Tagging) else "".join
    guesses = beliefs and rule.choose(beliefs.probabilities)
    picks = picking.picks(space, y, beliefs, free, order, len(train.labeled()))
    return [
        {
            "file": files[row],
            "guess": spell(names[n] for n in rule.numbers(guesses[row])) if beliefs else "",
            PICKED: AT_RANDOM if reason == picking.RANDOM else CHOSEN[0],
        }
        for row, reason in itertools.islice(picks, count)
    ]


def with_model(
    predictor: Predictor, name: str, source: Source, count: int, reporter: Reporter
) -> Suggested:
    """Up to `count` suggestions, by the codes and the answers of the classifier called `name`."""
    count, about = check_whole(count, "count", 1, MAX_COUNT), predictor.metadata
    if not predictor.class_names:
        found = tasks.of_model(about).model_is
        raise InputError(f"Expected a model with classes in {name}. Found a model {found}.")
    catalogue = source.for_model(about).catalogue()
    train = reading.prepare(
        catalogue, like=about.preprocessing, validation=0, track=reporter.track
    ).train
    reporter.tell(catalogue)
    _require_unlabeled(train)
    first = np.argsort([describing.lot(each).hex() for each in train.files])[
        : describing.MOST_IMAGES
    ]
    train = train.subset(np.union1d(first, train.labeled(describing.MOST_IMAGES)))
    said = outcome.predict(predictor, train, np.arange(len(train.y)))
    beliefs = learner.Beliefs(said.probabilities, about.multi_label)
    # The table may have classes that the model lacks, so its own answers stand in for the labels.
    answers = (about.rule or Rule()).choose(said.probabilities)
    answers[train.y == UNLABELED] = UNLABELED
    train = train._replace(tags=answers) if about.multi_label else train._replace(y=answers)
    rule, space = about.rule or Rule(), Space([said.code], [1, 0.2], said.novelty)
    return Suggested(_listed(train, space, beliefs, predictor.class_names, rule, count), catalogue)


def without_model(source: Source, backbone: Any, count: int, reporter: Reporter) -> Suggested:
    """Up to `count` suggestions, by the model that the labelling page uses."""
    count, catalogue = check_whole(count, "count", 1, MAX_COUNT), source.catalogue()
    resizing = Resizing(backbone=backbone is not None)
    data = reading.prepare(catalogue, resizing, validation=0, track=reporter.track)
    reporter.tell(catalogue)
    _require_unlabeled(data.train)
    for found in describing.describe(data, backbone, data.train.labeled):
        reporter.send(
            Progress("Computing features", len(found.rows) / len(data.train.y), milestone=False)
        )
    train, names = data.train.subset(found.rows), data.class_names
    beliefs = learner.learn(found.space, train.labels, len(names), train.files.grouping().units)
    rule = Tagging() if catalogue.multi_label else Rule()
    return Suggested(_listed(train, found.space, beliefs, names, rule, count), catalogue)


def suggest(
    images: AnyPath,
    labels: AnyPath | None = None,
    count: int = 100,
    *,
    backbone: Any = None,
    file_column: str | None = None,
    label_column: str | None = None,
    group_column: str | None = None,
    multi_label: bool = False,
    exclude: Any = None,
    encoding: str | None = None,
    progress: Watcher = None,
) -> list[dict[str, str]]:
    """The `count` images that are most worth labelling, for a folder that has no model yet.

    Each is a dict with the image's `file`, a `guess` that is empty until there are labels, and
    `picked`, which is "random" or "model". The other arguments are those of `train`.
    """
    columns = Columns(file_column, label_column, group_column, None, encoding, multi_label)
    with reporting(progress) as reporter:
        source = Source(images, labels, None, columns, exclude)
        return without_model(source, backbone, count, reporter).rows
