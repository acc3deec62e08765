"""`dgdn evaluate`."""

import json
import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from dgdn_runtime import InputError
from keras_dgdn.cli import console, options
from keras_dgdn.cli.opening import open_classifier
from keras_dgdn.cli.streaming import Skipped
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.names import key
from keras_dgdn.data.tables import Columns
from keras_dgdn.report import scores


def _match(catalogue: Catalogue, names: Sequence[str], numbers: Sequence[int]) -> dict[int, str]:
    """The model's name for each of these classes of the catalogue."""
    known = {key(name): name for name in names}
    # An array's bare numbers are positions, unless the model's names are numbers too.
    if catalogue.archive and not all(name.isdecimal() for name in names):
        known = {str(number): name for number, name in enumerate(names)} | known
    labels = {number: catalogue.class_names[number] for number in numbers}
    if unknown := [label for label in labels.values() if key(label) not in known]:
        raise InputError(
            f"Expected the model's classes, {list(names[:20])}, in {catalogue.source}. "
            f"Found: {unknown[0]!r}."
        )
    return {n: label if label in names else known[key(label)] for n, label in labels.items()}


def evaluate(
    model: options.Model,
    images: options.Images,
    labels: options.Labels = None,
    as_json: options.Json = False,
    file_column: options.FileColumn = None,
    label_column: options.LabelColumn = None,
    device: options.Device = "cpu",
) -> None:
    """Measure the error on labeled images; on the test split, if there are splits."""
    predictor, skipped = open_classifier(model, device), Skipped()
    catalogue = Catalogue(images, labels, Columns(file_column, label_column))
    console.tell(catalogue)
    splits = [
        s for (s,) in catalogue.db.execute("SELECT DISTINCT split FROM images WHERE class >= 0")
    ]
    if not splits:
        total = catalogue.one("SELECT count(*) FROM images")
        raise InputError(f"Expected labeled images in {images}. Found {total} without a label.")
    split = next(name for name in ("test", "val", "train") if name in splits)
    query = "SELECT coalesce(path, slot), class FROM images WHERE class >= 0 AND split = ?"
    classes = dict(catalogue.db.execute(query, (split,)))
    names = _match(catalogue, predictor.class_names, sorted(set(classes.values())))
    if catalogue.archive:
        results = predictor.stream(catalogue.archive.stacked()[0][list(classes)])
        pairs: Iterable[Any] = zip(results, classes.values(), strict=True)
    else:
        results = predictor.stream(map(os.fsdecode, classes), on_error=skipped)
        pairs = ((r, classes[os.fsencode(r.file or "")]) for r in results)
    tracked = console.track(pairs, "Scoring", len(classes))
    if found := [(result.probability, result.label == names[n]) for result, n in tracked]:
        scored = scores.score(*map(np.array, zip(*found, strict=True)))
        print(json.dumps(scored) if as_json else f"The error is {scores.describe(scored)}")
    skipped.finish()
