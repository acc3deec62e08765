"""Scoring a model on labeled or captioned images."""

import os
from collections.abc import Callable, Iterable
from typing import Any

from dgdn_runtime import InputError
from dgdn_runtime.predictor import Predictor
from keras_dgdn import kinds
from keras_dgdn.data import reading
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.source import Source
from keras_dgdn.progress.reports import Reporter


def _split_to_score(catalogue: Catalogue, word: str, reporter: Reporter) -> str:
    query = "SELECT DISTINCT split FROM images WHERE class >= 0"
    if not (splits := [split for (split,) in catalogue.db.execute(query)]):
        total = catalogue.one("SELECT count(*) FROM images")
        raise InputError(
            f"Expected {word}ed images in {catalogue.source}. Found {total} without a {word}."
        )
    split = next(name for name in ("test", "val", "train") if name in splits)
    if len(splits) > 1:
        reporter.say(f"Scoring the {split} split.")
    return split


def _without_leaks(
    known: dict[Any, int], catalogue: Catalogue, predictor: Predictor, reporter: Reporter
) -> dict[Any, int]:
    """Keep the images that are related to none in an earlier split."""
    leaked = reading.leaked(catalogue, predictor.metadata.preprocessing, reporter.track)
    kept = {place: image for place, image in known.items() if image not in leaked}
    if count := len(known) - len(kept):
        why = "are copies of images in another split, or share a group with them"
        if not kept:
            raise InputError(f"Expected images to score. Found that all {count:,} {why}.")
        reporter.say(f"{count:,} of the {len(known):,} images are not scored, since they {why}.")
    return kept


def evaluate(
    predictor: Predictor,
    name: str,
    source: Source,
    reporter: Reporter,
    on_error: Callable[[InputError], object] | None = None,
) -> dict[str, Any]:
    """Score the model called `name`, on the test split if there are splits."""
    target, _, presenter = kinds.of_model(predictor.metadata)
    source = source.for_model(predictor.metadata)
    catalogue = target.catalogue_to_score(source, name)
    reporter.tell(catalogue)
    query = "SELECT coalesce(path, slot), id FROM images WHERE class >= 0 AND split = ?"
    rows = catalogue.db.execute(query, (_split_to_score(catalogue, target.word, reporter),))
    known = dict(rows)
    if catalogue.one("SELECT count(DISTINCT split) FROM images") > 1:
        # A second catalogue, since unreadable files would leave the first before they were told.
        known = _without_leaks(known, target.catalogue_to_score(source, name), predictor, reporter)

    def answers() -> Iterable[Any]:
        """Nothing is predicted until the presenter has checked the classes and asks for this."""
        if catalogue.archive:
            results = predictor.stream(
                catalogue.archive.stacked(predictor.metadata.preprocessing)[0][list(known)]
            )
            pairs: Iterable[Any] = zip(results, known.values(), strict=True)
        else:
            results = predictor.stream(map(os.fsdecode, known), on_error=on_error)
            pairs = ((each, known[os.fsencode(each.file or "")]) for each in results)
        if not (found := list(reporter.track(pairs, "Scoring", len(known)))):
            raise InputError(f"None of the {len(known):,} images to score could be read.")
        return found

    return presenter.score(predictor, catalogue, list(known.values()), answers, reporter)
