"""Labels that stand in the files' names, before their numbers, as in `cat.12.jpg`."""

import collections
import posixpath
import re
from collections.abc import Iterable

from keras_dgdn.data import names

_BEFORE_A_NUMBER = re.compile(r"(.*?[^\W\d_].*?)[\s._(#-]+\d|(\D*[^\W\d_])\d")
_OF_A_CAMERA = re.compile(r"_?(img|image|dsc[fn]?|dcim|pxl|p|photo|pic|frame|scan|gopr|dji|mg)")


def label(name: str) -> str | None:
    """Give the label in a file's name. One without a number, or from a camera, has none."""
    found = _BEFORE_A_NUMBER.match(posixpath.splitext(posixpath.basename(name))[0])
    text = names.tidy(found[1] or found[2]) if found else ""
    return None if not text or _OF_A_CAMERA.fullmatch(names.key(text)) else text


def hint(files: Iterable[str]) -> str | None:
    """Suggest the flag, if nearly all of these names start with one of a few words."""
    counts = collections.Counter(map(label, files))
    common = sorted(name for name, count in counts.items() if name and count > 1)
    if len(common) < 2 or sum(counts[name] for name in common) < 0.8 * counts.total():
        return None
    return (
        f"The files' names start with {common[:5]}. If those are classes, pass --labels-from-names."
    )
