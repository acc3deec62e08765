"""`dgdn evaluate`."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from dgdn_runtime import InputError
from dgdn_runtime.predictor import Predictor
from keras_dgdn.cli import console, options
from keras_dgdn.cli.opening import KerasPredictor, open_predictor, require_head
from keras_dgdn.cli.streaming import Skipped
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.names import key
from keras_dgdn.data.tables import Columns
from keras_dgdn.report import caption_scores, scores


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


def _results(
    predictor: Predictor, catalogue: Catalogue, skipped: Skipped
) -> tuple[dict[Any, tuple[int, int]], Iterator[tuple[Any, tuple[int, int]]]]:
    """The (id, class) of each image to score, and the predictions with theirs, still to be made."""
    known = "FROM images WHERE class >= 0"
    splits = [s for (s,) in catalogue.db.execute(f"SELECT DISTINCT split {known}")]
    if not splits:
        total = catalogue.one("SELECT count(*) FROM images")
        word = "caption" if catalogue.has_captions else "label"
        raise InputError(
            f"Expected {word}ed images in {catalogue.source}. Found {total} without a {word}."
        )
    split = next(name for name in ("test", "val", "train") if name in splits)
    if len(splits) > 1:
        console.say(f"Scoring the {split} split.")
    query = f"SELECT coalesce(path, slot), id, class {known} AND split = ?"
    images = {at: (image, number) for at, image, number in catalogue.db.execute(query, (split,))}
    if catalogue.archive:
        results = predictor.stream(catalogue.archive.stacked()[0][list(images)])
        pairs: Iterable[Any] = zip(results, images.values(), strict=True)
    else:
        results = predictor.stream(map(os.fsdecode, images), on_error=skipped)
        pairs = ((r, images[os.fsencode(r.file or "")]) for r in results)
    return images, console.track(pairs, "Scoring", len(images))


def _score_labels(predictor: Predictor, catalogue: Catalogue, skipped: Skipped) -> Any:
    images, pairs = _results(predictor, catalogue, skipped)
    names = _match(catalogue, predictor.class_names, sorted({n for _, n in images.values()}))
    found = [(result.probability, result.label == names[n]) for result, (_, n) in pairs]
    return found and scores.score(*map(np.array, zip(*found, strict=True)))


def _score_captions(predictor: Predictor, catalogue: Catalogue, skipped: Skipped) -> Any:
    if isinstance(predictor, KerasPredictor):
        predictor.seen = []
    pairs = _results(predictor, catalogue, skipped)[1]
    found = [(result.caption, catalogue.captions_of(image)) for result, (image, _) in pairs]
    if not found:
        return None
    captions, references = zip(*found, strict=True)
    scored = caption_scores.score(captions, references, meteor=True)
    if scored["meteor"] is None:
        console.say("There is no METEOR: it needs Java.")
    scored["perplexity"] = None
    try:
        if not isinstance(predictor, KerasPredictor):
            raise InputError("It needs the .keras file.")
        scored["perplexity"] = predictor.model.perplexity(
            np.concatenate(predictor.seen), references
        )
    except InputError as error:
        console.say(f"There is no perplexity. {error}")
    scored["warnings"] = caption_scores.warnings(scored)
    for warning in scored["warnings"]:
        console.say(f"Warning: {warning}")
    return scored


def evaluate(
    model: options.Model,
    images: options.Images,
    labels: options.Labels = None,
    captions: options.Captions = None,
    as_json: options.Json = False,
    file_column: options.FileColumn = None,
    label_column: options.LabelColumn = None,
    caption_column: options.CaptionColumn = None,
    device: options.Device = "cpu",
    beam: options.Beam = None,
    backbone: options.LocalBackbone = None,
) -> None:
    """Score a model on labeled or captioned images; on the test split, if there are splits."""
    predictor = open_predictor(model, device, backbone, perplexity=True, beam=beam)
    require_head(predictor, model)
    writes, skipped = not predictor.class_names, Skipped()
    columns = Columns(file_column, label_column, caption=caption_column)
    if writes and not (labels or captions) and images.is_dir():
        captions = images
    catalogue = Catalogue(images, labels, columns, captions)
    if writes != catalogue.has_captions:
        wanted, found = ("captions", "labels")[:: 1 if writes else -1]
        raise InputError(f"Expected {wanted}, which {model} gives. Found {found}: pass --{wanted}.")
    console.tell(catalogue)
    if scored := (_score_captions if writes else _score_labels)(predictor, catalogue, skipped):
        text = (
            caption_scores.describe(scored) if writes else f"The error is {scores.describe(scored)}"
        )
        print(json.dumps(scored) if as_json else text)
    skipped.finish()
