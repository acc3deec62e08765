"""`dgdn check`."""

import json
from typing import Any

from dgdn_runtime import InputError
from keras_dgdn.cli import console, options
from keras_dgdn.data import reading, splitting, survey
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.images import ImageSet
from keras_dgdn.data.tables import Columns


def require_classes(data: ImageSet) -> None:
    """Refuse images that no classifier can be trained on."""
    present = [data.class_names[n] for n in sorted(set(data.train.y[data.train.labeled()]))]
    if not present:
        raise InputError(
            "Expected labels: a folder for each class, a table with --labels, or y in an .npz "
            f"file. Found {len(data.train.y):,} images to train on, and none has a label."
        )
    if len(present) < 2:
        raise InputError(
            f"Expected labeled images of two or more classes. Found only {present[0]!r}."
        )


def _show(found: dict[str, Any], data: ImageSet) -> None:
    def listed(counts: dict[str, int]) -> str:
        return ", ".join(f"{name} ({count:,})" for name, count in counts.items())

    print(
        "{files:,} files: {images:,} images, {unreadable:,} unreadable, {ignored:,} ignored\n"
        "{images:,} images: {labeled:,} labeled, {unlabeled:,} unlabeled".format(**found)
    )
    for name, count in found["classes"].items():
        print(f"{count:9,}  {name}")
    for name, counts in found["splits"].items():
        print(f"Split {name}:", "{labeled:,} labeled, {unlabeled:,} unlabeled".format(**counts))
    print("Sizes:", listed(found["sizes"]))
    print("Depths:", listed(found["depths"]))
    print("Training will use", "×".join(map(str, data.image_shape)))
    print(
        "Rows with no image: {rows_without_image:,}; duplicates: {duplicates:,}; "
        "leaks between splits: {leaks:,}".format(**found)
    )
    for line in found["notes"] + found["problems"]:
        print(line)


def check(
    images: options.Images,
    labels: options.Labels = None,
    as_json: options.Json = False,
    file_column: options.FileColumn = None,
    label_column: options.LabelColumn = None,
    group_column: options.GroupColumn = None,
    validation: options.Validation = None,
    size: options.Size = None,
    seed: options.Seed = 0,
) -> None:
    """Say what training would find: classes, sizes, unreadable files, duplicates and leakage."""
    catalogue = Catalogue(images, labels, Columns(file_column, label_column, group_column))
    data = reading.prepare(
        catalogue, size=size, validation=validation, seed=seed, track=console.track
    )
    if not data.class_names:
        catalogue.problems.add("labels", "No image has a label.")
    elif not (data.validation or data.test):
        catalogue.notes.add("splits", splitting.NO_ESTIMATE)
    found = survey.summarize(catalogue)
    if as_json:
        print(json.dumps(found))
    else:
        _show(found, data)
    if data.class_names:
        require_classes(data)
