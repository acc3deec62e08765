"""COCO's JSON of objects, which many tools write."""

import collections
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from keras_dgdn.data import drawn, layout
from keras_dgdn.data.exports.annotated import Annotated, name, understanding

TOOL = "COCO"


def fits(content: Any) -> bool:
    """Say whether a file's content is of this kind. COCO's captions have no categories."""
    if not (isinstance(content, dict) and isinstance(found := content.get("annotations"), list)):
        return False
    return "images" in content and not any(
        isinstance(a, dict) and "caption" in a for a in found[:1]
    )


def _runs(counts: Any) -> list[int]:
    """Packed counts have five bits a letter, and from the fourth on they are differences."""
    if not isinstance(counts, str):
        return counts
    found, value, shift = list[int](), 0, 0
    for code in (ord(letter) - 48 for letter in counts):
        value, shift = value | (code & 31) << shift, shift + 5
        if shift > 60:
            raise ValueError("a mask's run is too long")
        if not code & 32:
            value -= (1 << shift) * bool(code & 16)
            found.append(value + (found[-2] if len(found) > 2 else 0))
            value = shift = 0
    return found


def _shapes(label: str, entry: dict[str, Any], size: Any) -> list[drawn.Drawn]:
    outline = entry.get("segmentation") or []
    if isinstance(outline, dict):
        height, width = outline["size"]
        whole = drawn.size_of(width, height)
        return [
            drawn.shape(
                label, drawn.COLUMNS, [0, 0, width, height], whole, _runs(outline["counts"])
            )
        ]
    rings = outline if all(isinstance(ring, list) for ring in outline) else [outline]
    if rings := [ring for ring in rings if len(ring) >= 6]:
        return [drawn.shape(label, drawn.POLYGON, ring, size) for ring in rings]
    if not entry.get("bbox"):
        return []
    left, top, width, height = map(float, entry["bbox"][:4])
    return [drawn.box(label, [left, top, left + width, top + height], size)]


def read(path: Path, content: dict[str, Any]) -> Iterator[Annotated]:
    """Give each image's annotation. A name such as `instances_val.json` gives a split."""
    classes = {name(each["id"]): name(each["name"]) for each in content["categories"]}
    images = {name(each["id"]): each for each in content["images"]}
    if len(images) < len(content["images"]):
        raise ValueError("two images have one id")
    tags: dict[str, list[str]] = collections.defaultdict(list)
    shapes: dict[str, list[drawn.Drawn]] = collections.defaultdict(list)
    for number, entry in enumerate(content["annotations"], start=1):
        with understanding(
            "an object of a listed image and category", f"{path}, annotation {number}"
        ):
            image, label = (
                images[own := name(entry["image_id"])],
                classes[name(entry["category_id"])],
            )
            tags[own].append(label)
            shapes[own] += _shapes(
                label, entry, drawn.size_of(image.get("width"), image.get("height"))
            )
    split = layout.split_in(path.stem) or ""
    for own, image in images.items():
        yield Annotated(
            f"{path}, image {own}", name(image["file_name"]), tags[own], shapes[own], split
        )
