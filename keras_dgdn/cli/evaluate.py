"""`dgdn evaluate`."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

import typer

from dgdn_runtime import InputError
from keras_dgdn.cli import console
from keras_dgdn.cli.opening import DeviceOption, JsonOption, ModelArgument, Skipped, open_classifier
from keras_dgdn.data import folder, npz
from keras_dgdn.report.scores import score


def _match(
    labels: Iterable[str | int | None], names: Sequence[str], source: Path
) -> list[str | None]:
    """The model's name for each label. A number is a position, unless the names are numbers."""
    by_key = {folder.class_key(name): name for name in names} | {name: name for name in names}
    by_position = {} if all(name.isdecimal() for name in names) else dict(enumerate(names))
    matched: list[str | None] = []
    for label in labels:
        name = by_position.get(label) if isinstance(label, int) else None
        name = name or by_key.get(str(label)) or by_key.get(folder.class_key(str(label)))
        if label is not None and name is None:
            raise InputError(
                f"Expected the model's classes, {list(names)}, in {source}. Found: {label!r}."
            )
        matched.append(None if label is None else name)
    if not any(name is not None for name in matched):
        raise InputError(
            f"Expected labeled images in {source}. Found {len(matched)} without a label."
        )
    return matched


def evaluate(
    model: ModelArgument,
    images: Annotated[
        Path, typer.Argument(help="A folder per class, or an .npz file with labels.")
    ],
    as_json: JsonOption = False,
    device: DeviceOption = "cpu",
) -> None:
    """Measure the error on labeled images; on the test split, if there are splits."""
    predictor, skipped = open_classifier(model, device), Skipped()
    if npz.is_npz(images):
        archive = npz.Archive(images)
        key = archive.choose("", "_test", "_val", "_train")
        labels = _match(archive.labels(key), predictor.class_names, images)
        results = console.track(predictor.stream(archive.images(key)), "Scoring", len(labels))
        pairs = [(label, result.label) for result, label in zip(results, labels, strict=True)]
    else:
        entries = folder.scan(images)
        splits = {entry.split for entry in entries if entry.label is not None}
        split = next((name for name in ("test", "val") if name in splits), "train")
        entries = [entry for entry in entries if entry.split == split]
        labels = _match((entry.label for entry in entries), predictor.class_names, images)
        known = {
            e.path: label for e, label in zip(entries, labels, strict=True) if label is not None
        }
        results = console.track(predictor.stream(known, on_error=skipped), "Scoring", len(known))
        pairs = [(known[result.file], result.label) for result in results]
    if pairs:
        scores = score(pairs)
        print(
            json.dumps(scores)
            if as_json
            else f"{scores['images']} images, error {scores['error']:.2%}"
        )
    skipped.finish()
