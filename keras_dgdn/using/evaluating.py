"""Scoring a model on labeled or captioned images."""

import os
from collections.abc import Callable, Container, Iterable
from typing import Any

from dgdn_runtime import InputError
from dgdn_runtime.predictor import Predictor
from keras_dgdn import kinds
from keras_dgdn.data import known, reading
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.images import FAIR
from keras_dgdn.data.source import Source
from keras_dgdn.progress.reports import Reporter

# From each image's path, or its row in an .npz file, to its id in the catalogue.
Places = dict[Any, int]


def _split_to_score(catalogue: Catalogue, word: str, reporter: Reporter) -> str:
    query = "SELECT DISTINCT split FROM images WHERE class >= 0"
    if not (splits := [split for (split,) in catalogue.db.execute(query)]):
        total = catalogue.one("SELECT count(*) FROM images")
        raise InputError(
            f"Expected images to score in {catalogue.source}. Found {total} without a {word}."
        )
    split = next(name for name in ("test", "val", "train") if name in splits)
    if len(splits) > 1:
        reporter.say(f"Scoring the {split} split.")
    return split


def _without(scored: Places, unfit: Container[int], why: str, reporter: Reporter) -> Places:
    """Leave out the images with these ids and say so, or refuse if no others are left."""
    kept = {place: image for place, image in scored.items() if image not in unfit}
    if not kept:
        raise InputError(
            f"Expected new images to score, picked at random. Found that all {len(scored):,} {why}."
        )
    if count := len(scored) - len(kept):
        reporter.say(f"{count:,} of the {len(scored):,} images are not scored, since they {why}.")
    return kept


def evaluate(
    predictor: Predictor,
    name: str,
    source: Source,
    reporter: Reporter,
    on_error: Callable[[InputError], object] | None = None,
    listed: Container[str] = (),
) -> dict[str, Any]:
    """Score the model called `name`, on the test split if there are splits.

    `listed` names the images that it learned from, in case it has no marks of them.
    """
    about = predictor.metadata
    target, _, presenter = kinds.of_model(about)
    source = source.for_model(about)
    catalogue = target.catalogue_to_score(source, name)
    reporter.tell(catalogue)
    among = f"class >= 0 AND split = '{_split_to_score(catalogue, target.word, reporter)}'"
    rows = catalogue.db.execute(
        f"SELECT coalesce(path, slot), id, name, {FAIR} FROM images WHERE {among}"
    ).fetchall()
    learned = known.names_in(catalogue, about, listed, reporter.track, among)
    old = {image for _, image, file, _ in rows if file in learned}
    picked = {image for _, image, _, fair in rows if not fair}
    scored = {place: image for place, image, *_ in rows}
    scored = _without(scored, old, f"are images that {name} was trained on", reporter)
    scored = _without(scored, picked, "were picked by a model, as the table says", reporter)
    # A second catalogue, since unreadable files would leave the first before they were told.
    again = target.catalogue_to_score(source, name)
    if again.one("SELECT count(DISTINCT split) FROM images") == 1:
        again.db.execute("DELETE FROM images WHERE class < 0 AND path NOT NULL")  # None is needed.
    leaked = reading.leaked(again, about.preprocessing, reporter.track, learned)
    others = "training images" if old else "images in another split"
    scored = _without(
        scored, leaked, f"are copies of {others}, or share a group with them", reporter
    )
    units = again.db.execute("SELECT unit, id FROM images")
    catalogue.db.executemany("UPDATE images SET unit = ? WHERE id = ?", units)

    def answers() -> Iterable[Any]:
        """Nothing is predicted until the presenter has checked the classes and asks for this."""
        if catalogue.archive:
            results = predictor.stream(
                catalogue.archive.stacked(about.preprocessing)[0][list(scored)]
            )
            pairs: Iterable[Any] = zip(results, scored.values(), strict=True)
        else:
            results = predictor.stream(map(os.fsdecode, scored), on_error=on_error)
            pairs = ((each, scored[os.fsencode(each.file or "")]) for each in results)
        if not (found := list(reporter.track(pairs, "Scoring", len(scored)))):
            raise InputError(f"None of the {len(scored):,} images to score could be read.")
        return found

    result = presenter.score(predictor, catalogue, list(scored.values()), answers, reporter)
    return result | ({"left_out": len(rows) - len(scored)} if old else {})
