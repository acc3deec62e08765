"""What the folders above an image say about it: its split, and perhaps its class."""

import collections
import re
from collections.abc import Iterable

from keras_dgdn.data import names
from keras_dgdn.data.findings import Findings

_UNLABELED = ("unlabeled", "unlabelled")
Folders = tuple[str, ...]


def _split_in(name: str) -> str | None:
    """As Hugging Face's `datasets` reads it, a split's word may stand among others: `test_2024`."""
    found = {names.SPLITS.get(word) for word in re.split(r"[-._ \d]+", names.key(name))} - {None}
    return found.pop() if len(found) == 1 else None


def _wrapping(paths: set[Folders]) -> Folders:
    """The lone folders on top, as unzipping leaves them, that hold nothing but folders."""
    tops = {path[:1] for path in paths}
    if len(tops) > 1 or min(map(len, paths)) < 2:
        return ()
    (top,) = tops
    if names.key(top[0]) in (*names.SPLITS, *_UNLABELED, *names.NORMAL):
        return ()
    return top + _wrapping({path[1:] for path in paths})


def _splits(paths: set[Folders], classes: bool) -> dict[str, str]:
    """The split of each top folder that is one. Beside `bus` and `car`, `train` is a class."""
    below: dict[str, set[str]] = collections.defaultdict(set)
    for path in (path for path in paths if path and names.key(path[0]) not in _UNLABELED):
        below[path[0]].update(map(names.key, path[1:2]))
    loose = {top: split for top in below if (split := _split_in(top))}
    if len(loose) == len(below) and len(set(loose.values())) > 1:
        return loose
    exact = {top: split for top, split in loose.items() if names.key(top) in names.SPLITS}
    others, inside = below.keys() - exact.keys(), set().union(*(below[top] for top in exact))
    if not (classes and others):
        return exact if inside or not classes else {}
    held_out = set(exact.values()) != {"train"}
    repeats = bool(inside & set(map(names.key, others)))
    alone = len(inside) > 1 and not any(below[top] for top in others)
    return exact if inside and (held_out or repeats or alone) else {}


def read(
    folders: Iterable[Folders], classes: bool, notes: Findings
) -> dict[Folders, tuple[str, str | None]]:
    """For each of these paths of folders, the split and, with `classes`, any label."""
    paths = set(folders)
    wrapping = _wrapping(paths)
    splits, found = _splits({path[len(wrapping) :] for path in paths}, classes), {}
    for path in paths:
        rest = path[len(wrapping) :]
        split = splits.get(rest[0]) if rest else None
        top = rest[bool(split) :][:1] if classes else ()
        label = next((name for name in top if names.key(name) not in _UNLABELED), None)
        found[path] = split or "train", label
    if wrapping and classes:
        notes.add("folders", f"All the images are below {'/'.join(wrapping)}, so that is no class.")
    return found
