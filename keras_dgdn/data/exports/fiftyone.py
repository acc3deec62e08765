"""FiftyOne's `labels.json` of classes or detections, and its `samples.json`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from keras_dgdn.data import drawn, layout
from keras_dgdn.data.exports.annotated import Annotated, name, understanding

TOOL = "FiftyOne"
# The kinds of field that hold labels, and the key of each one's list.
_LISTS = {
    "Classifications": "classifications",
    "Detections": "detections",
    "Polylines": "polylines",
}
_KINDS, _TRUTH = ("Classification", *_LISTS), "ground_truth"


def fits(content: Any) -> bool:
    """Say whether a file's content is of this kind."""
    if not isinstance(content, dict):
        return False
    samples = content.get("samples")
    listed = isinstance(samples, list) and any(
        isinstance(s, dict) and "filepath" in s for s in samples
    )
    return listed or isinstance(content.get("labels"), dict)


def _class(given: Any, classes: Any) -> str:
    """A label is a class's name, or its place among the classes, which may be written as text."""
    text = name(given)
    is_name = isinstance(given, str) and not (text.isdecimal() and text not in (classes or ()))
    return text if is_name or not classes else name(dict(enumerate(classes))[int(text)])


def _annotated(where: str, file: Any, given: Any, classes: Any) -> Annotated:
    tags, shapes = [], []
    for entry in given if isinstance(given, list) else [given]:
        entry = entry if isinstance(entry, dict) else {"label": entry}
        tags.append(label := _class(entry["label"], classes))
        if entry.get("bounding_box"):
            left, top, width, height = map(float, entry["bounding_box"])
            shapes.append(drawn.box(label, [left, top, left + width, top + height], (1, 1)))
        kind = drawn.POLYGON if entry.get("filled") or entry.get("closed") else drawn.LINE
        shapes += [drawn.shape(label, kind, ring, (1, 1)) for ring in entry.get("points") or ()]
    return Annotated(where, name(file), tags, shapes)


def _field(samples: list[dict[str, Any]]) -> str | None:
    """Other fields than the ground truth often hold a model's predictions."""
    pairs = (pair for sample in samples for pair in sample.items())
    fields = {
        key for key, value in pairs if isinstance(value, dict) and value.get("_cls") in _KINDS
    }
    if _TRUTH not in fields and len(fields) > 1:
        raise ValueError(f"the fields {sorted(fields)} all hold labels. Export only one of them")
    return _TRUTH if _TRUTH in fields else min(fields, default=None)


def read(path: Path, content: dict[str, Any]) -> Iterator[Annotated]:
    """Give the annotation of each image that has one."""
    if isinstance(labels := content.get("labels"), dict):
        entries = [(file, given, "") for file, given in labels.items()]
    else:
        entries, field = [], _field(content["samples"])
        for sample in content["samples"]:
            if given := sample.get(field):
                given = given.get(_LISTS[given["_cls"]]) or [] if given["_cls"] in _LISTS else given
            splits = filter(None, map(layout.split_in, sample.get("tags") or ()))
            entries.append((sample["filepath"], given, next(splits, "")))
    for file, given, split in entries:
        if given is not None:
            with understanding("FiftyOne's labels", where := f"{path}, image {file!s:.100}"):
                found = _annotated(where, file, given, content.get("classes"))
            yield found._replace(split=split)
