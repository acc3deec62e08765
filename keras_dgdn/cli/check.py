"""`dgdn check`."""

import json
from typing import Any

from dgdn_runtime import InputError
from keras_dgdn.cli import console, options
from keras_dgdn.data import reading, splitting, survey
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.images import ImageSet
from keras_dgdn.data.tables import Columns
from keras_dgdn.report import caption_scores


def require_targets(data: ImageSet) -> None:
    """Refuse images that no classifier or captioner can be trained on."""
    if data.train.captions is not None:
        if not len(data.train.labeled()):
            raise InputError(
                f"Expected captions. Found {len(data.train.y):,} images to train on, and none has "
                "a usable one."
            )
        return
    present = [data.class_names[n] for n in sorted(set(data.train.y[data.train.labeled()]))]
    if not present:
        raise InputError(
            "Expected labels: a folder for each class, a table with --labels, y in an .npz "
            f"file, or else --captions. Found {len(data.train.y):,} images to train on, and none "
            "has a label."
        )
    if len(present) < 2:
        raise InputError(
            f"Expected labeled images of two or more classes. Found only {present[0]!r}. To model "
            "its images alone, give their own folder."
        )


def no_estimate(data: ImageSet) -> str:
    """What to say when nothing was held out."""
    return splitting.NO_ESTIMATE if data.train.captions is None else caption_scores.NO_ESTIMATE


def _show(found: dict[str, Any], data: ImageSet) -> None:
    def listed(counts: dict[str, int]) -> str:
        return ", ".join(f"{name} ({count:,})" for name, count in counts.items())

    def sides(counts: dict[str, int]) -> str:
        word = "labeled" if data.train.captions is None else "captioned"
        return f"{counts['labeled']:,} {word}, {counts['unlabeled']:,} un{word}"

    print(
        "{files:,} files: {images:,} images, {unreadable:,} unreadable, {ignored:,} ignored".format(
            **found
        )
    )
    print(f"{found['images']:,} images: {sides(found)}")
    if data.train.captions is not None:
        print(f"{found['captions']:,} captions")
    for name, count in found["classes"].items():
        print(f"{count:9,}  {name}")
    for name, counts in found["splits"].items():
        print(f"Split {name}:", sides(counts))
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
    captions: options.Captions = None,
    as_json: options.Json = False,
    file_column: options.FileColumn = None,
    label_column: options.LabelColumn = None,
    caption_column: options.CaptionColumn = None,
    group_column: options.GroupColumn = None,
    validation: options.Validation = None,
    size: options.Size = None,
    seed: options.Seed = 0,
) -> None:
    """Say what training would find: classes, captions, sizes, bad files, duplicates and leakage."""
    columns = Columns(file_column, label_column, group_column, caption_column)
    catalogue = Catalogue(images, labels, columns, captions)
    data = reading.prepare(
        catalogue, size=size, validation=validation, seed=seed, track=console.track
    )
    if not (data.class_names or catalogue.has_captions):
        catalogue.problems.add(
            "labels", "No image has a label, so training would model the images alone."
        )
    elif not (data.validation or data.test):
        catalogue.notes.add("splits", no_estimate(data))
    found = survey.summarize(catalogue)
    if as_json:
        print(json.dumps(found))
    else:
        _show(found, data)
    if data.class_names or catalogue.has_captions:
        require_targets(data)
