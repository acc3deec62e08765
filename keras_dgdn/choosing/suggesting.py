"""Choosing the images that are most worth labelling next, as a list."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from dgdn_runtime import InputError
from dgdn_runtime.predictor import Predictor
from dgdn_runtime.rule import Rule, Tagging
from keras_dgdn import kinds
from keras_dgdn.checks import check_whole
from keras_dgdn.choosing import describing, picking
from keras_dgdn.choosing.chooser import Chooser, Pool, random_order
from keras_dgdn.choosing.space import Space
from keras_dgdn.data import reading, tags
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.images import AT_RANDOM, CHOSEN, UNLABELED, ImageSet, Split
from keras_dgdn.data.label_rows import PICKED
from keras_dgdn.data.shapes import Resizing
from keras_dgdn.data.source import AnyPath, Source
from keras_dgdn.judging import outcome
from keras_dgdn.learners import approach
from keras_dgdn.learning.parts import Parts
from keras_dgdn.options import GROUPED_TABLE, Options, takes
from keras_dgdn.progress.display import Watcher, reporting
from keras_dgdn.progress.reports import Progress, Reporter

MAX_COUNT = 10_000


class Suggested(NamedTuple):
    """Each suggested `file` with its `guess` and how it was `picked`, and the labels so far."""

    rows: list[dict[str, str]]
    catalogue: Catalogue

    def table(self) -> Iterator[list[Any]]:
        """Give the rows to fill in, and then the old labels, so that the table replaces them."""
        one, suggested = self.catalogue.one, {row["file"] for row in self.rows}
        kept = [True] * 3 + [bool(one("SELECT count(grp) FROM images"))]
        kept += [bool(one("SELECT count(*) FROM images WHERE split != 'train'")), True]

        def row(*cells: Any) -> list[Any]:
            return [cell for cell, keep in zip(cells, kept, strict=True) if keep]

        yield row(
            "file",
            next(iter(self.catalogue.target_names), "label"),
            "guess",
            "group",
            "split",
            PICKED,
        )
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


def _listed(
    train: Split, chooser: Chooser, names: list[str], rule: Rule, count: int
) -> list[dict[str, str]]:
    spell: Any = tags.spell if isinstance(rule, Tagging) else "".join
    guesses = None if chooser.probabilities is None else rule.choose(chooser.probabilities)
    picks = chooser.picks(train.y == UNLABELED, len(train.labeled()))
    return [
        {
            "file": chooser.pool.names[row],
            "guess": "" if guesses is None else spell(names[n] for n in rule.numbers(guesses[row])),
            PICKED: AT_RANDOM if reason == picking.RANDOM else CHOSEN[0],
        }
        for row, reason in itertools.islice(picks, count)
    ]


def _read(catalogue: Catalogue, count: int, reporter: Reporter, **how: Any) -> ImageSet:
    check_whole(count, "count", 1, MAX_COUNT)
    data = reading.prepare(catalogue, validation=0, track=reporter.track, **how)
    reporter.tell(catalogue)
    if UNLABELED not in data.train.y:
        raise InputError("Expected unlabeled training images. Found that all are labeled.")
    return data


def _pool(train: Split, space: Space) -> Pool:
    return Pool(list(train.files), train.files.grouping().units, space)


def with_model(
    predictor: Predictor, name: str, source: Source, count: int, reporter: Reporter
) -> Suggested:
    """Suggest up to `count` images, by the codes and answers of the model called `name`."""
    about, names, rule = (
        predictor.metadata,
        predictor.class_names,
        predictor.metadata.rule or Rule(),
    )
    if not (names or about.number_names):
        found = kinds.of_model(about).target.model_is
        raise InputError(
            f"Expected a model with classes or numbers in {name}. Found a model {found}."
        )
    catalogue = source.for_model(about).catalogue()
    train = _read(catalogue, count, reporter, like=about.preprocessing).train
    first = random_order(list(train.files))[: describing.MOST_IMAGES]
    train = train.subset(np.union1d(first, train.labeled(describing.MOST_IMAGES)))
    said = outcome.predict(predictor, train, np.arange(len(train.y)))
    if not names:  # Numbers are wanted for images that stand for many, and for unusual ones.
        chooser = Chooser(_pool(train, Space(Parts.of([said.code], [1, 0.2]))), train.y, 1)
        guesses = dict(zip(train.files, said.value.tolist(), strict=True))
        rows = _listed(train, chooser, names, rule, count)
        return Suggested(
            [row | {"guess": f"{guesses[row['file']]:.4g}"} for row in rows], catalogue
        )
    # The table may have classes that the model lacks, so its own answers stand in for the labels.
    answers = rule.choose(said.probabilities)
    answers[train.y == UNLABELED] = UNLABELED
    pool = _pool(train, Space(Parts.of([said.code], [1, 0.2]), said.novelty))
    chooser = Chooser(pool, answers, len(names), said.probabilities)
    return Suggested(_listed(train, chooser, names, rule, count), catalogue)


def without_model(source: Source, options: Options, count: int, reporter: Reporter) -> Suggested:
    """Suggest up to `count` images, as the labelling page would."""
    backbone = approach.backbone_for(catalogue := source.catalogue(), options)
    data = _read(catalogue, count, reporter, resizing=Resizing(backbone=backbone is not None))
    for found in describing.describe(data, backbone, data.train.labeled):
        done = len(found.rows) / len(data.train.y)
        reporter.send(Progress("Computing features", done, milestone=False))
    train, names = data.train.subset(found.rows), data.class_names
    chooser = Chooser(_pool(train, found.space), train.labels, len(names))
    return Suggested(_listed(train, chooser, names, chooser.rule, count), catalogue)


@takes(*GROUPED_TABLE, "number_column", "backbone")
def suggest(
    images: AnyPath,
    labels: AnyPath | None = None,
    count: int = 100,
    *,
    progress: Watcher = None,
    options: Options,
) -> list[dict[str, str]]:
    """Give the `count` images that are most worth labelling, for a folder that has no model yet.

    Each is a dict with the image's `file`, a `guess` that is empty until there are labels, and
    `picked`, which is "random" or "model".

    Args:
        images: A folder, or an `.npz` file.
        labels: A table of the labels so far.
        count: How many images to suggest.
        progress: A function to call with each report of progress, or False for silence.
    """
    with reporting(progress) as reporter:
        return without_model(Source.of(images, labels, options), options, count, reporter).rows
