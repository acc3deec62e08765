"""`dgdn suggest`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from dgdn_runtime import InputError
from dgdn_runtime.predictor import Predictor
from keras_dgdn.cli import console, options
from keras_dgdn.cli.opening import check_output, open_predictor, require_head
from keras_dgdn.data import reading
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.images import UNLABELED, Split, sample
from keras_dgdn.data.spreadsheet import write_csv
from keras_dgdn.data.tables import Columns
from keras_dgdn.report import outcome, suggestions

# Suggestions come from a sample of this many unlabeled images.
_CANDIDATES = 10_000


def pick(predictor: Predictor, train: Split, count: int) -> list[tuple[int, int]]:
    """The rows most worth labelling, each with the model's guess."""
    unlabeled = sample(np.flatnonzero(train.y == UNLABELED), max(_CANDIDATES, 2 * count))
    if not len(unlabeled):
        raise InputError("Expected unlabeled training images. Found that all are labeled.")
    found = outcome.predict(predictor, train, np.append(unlabeled, train.labeled(_CANDIDATES)))
    candidates, known = np.split(found.codes, [len(unlabeled)])
    picks = suggestions.choose(candidates, found.margin[: len(unlabeled)], known, count)
    return [(int(unlabeled[i]), int(found.guesses[i])) for i in picks]


def _table(catalogue: Catalogue, guesses: dict[str, str], with_splits: bool) -> Iterator[list[Any]]:
    """The rows to fill in, then all that the old labels said, so that the table replaces them."""
    db = catalogue.db
    kept = [True] * 3 + [bool(catalogue.one("SELECT count(grp) FROM images")), with_splits]

    def row(*cells: Any) -> list[Any]:
        return [cell for cell, keep in zip(cells, kept, strict=True) if keep]

    yield row("file", "label", "guess", "group", "split")
    for name, guess in guesses.items():
        yield row(
            name, "", guess, catalogue.one("SELECT grp FROM images WHERE name = ?", name), "train"
        )
    known = "label NOT NULL OR grp NOT NULL OR (split != 'train' AND origin NOT NULL)"
    for name, label, *rest in db.execute(
        f"SELECT name, label, grp, split FROM images WHERE {known} ORDER BY label IS NULL, name"
    ):
        if name not in guesses:
            yield row(name, label, "", *rest)


def suggest(
    model: options.Model,
    images: options.Images,
    labels: options.Labels = None,
    count: Annotated[int, typer.Option(min=1, max=10_000, help="How many to suggest.")] = 50,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A .csv file. By default, it is printed.")
    ] = None,
    overwrite: options.Overwrite = False,
    file_column: options.FileColumn = None,
    label_column: options.LabelColumn = None,
    group_column: options.GroupColumn = None,
    device: options.Device = "cpu",
    backbone: options.LocalBackbone = None,
) -> None:
    """List the images most worth labelling next, as a table to fill in and pass to --labels."""
    check_output(out, overwrite, ".csv")
    predictor = require_head(open_predictor(model, device, backbone), model, captions=False)
    catalogue = Catalogue(images, labels, Columns(file_column, label_column, group_column))
    with_splits = bool(catalogue.one("SELECT count(*) FROM images WHERE split != 'train'"))
    scale = predictor._metadata.preprocessing
    train = reading.prepare(catalogue, like=scale, validation=0, track=console.track).train
    console.tell(catalogue)
    picks = pick(predictor, train, count)
    guesses = {train.files[row]: predictor.class_names[guess] for row, guess in picks}
    write_csv(out, _table(catalogue, guesses, with_splits))
    console.say(
        f"Fill in `label` in the first {len(picks)} rows. The rows below them are the labels that "
        "you had, so pass this table alone to `dgdn train --labels`."
    )
