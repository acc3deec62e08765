"""Scoring a model on labeled or captioned images."""

import os
from collections.abc import Callable, Iterable
from typing import Any

from dgdn_runtime import InputError
from dgdn_runtime.predictor import Predictor
from keras_dgdn import kinds
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.images import FAIR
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


def evaluate(
    predictor: Predictor,
    name: str,
    source: Source,
    reporter: Reporter,
    on_error: Callable[[InputError], object] | None = None,
) -> dict[str, Any]:
    """Score the model called `name`, on the test split if there are splits."""
    target, _, presenter = kinds.of_model(predictor.metadata)
    catalogue = target.catalogue_to_score(source.for_model(predictor.metadata), name)
    reporter.tell(catalogue)
    query = f"SELECT coalesce(path, slot), id FROM images WHERE class >= 0 AND split = ? AND {FAIR}"
    rows = catalogue.db.execute(query, (_split_to_score(catalogue, target.word, reporter),))
    if not (known := dict(rows)):
        raise InputError(
            "Expected labels that can judge a model. Found only those that a model picked or "
            "guessed, as the table's column `picked` says. Label some images at random."
        )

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
