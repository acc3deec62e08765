"""What the folders above an image say about it: its split, and perhaps its class."""

import collections
import itertools
import re
from collections.abc import Iterable

from keras_dgdn.data import levels, names
from keras_dgdn.data.findings import Findings
from keras_dgdn.data.levels import Folders

_UNLABELED = re.compile(
    r"(un|no|not|non|without)(label+(ed|s)?|annotated)(images|data)?\d*|unsorted|tolabel|(seg)?pred"
)


def _is_unlabeled(name: str) -> bool:
    return bool(_UNLABELED.fullmatch(re.sub(r"[\W_]", "", names.key(name))))


def split_in(name: str) -> str | None:
    """As Hugging Face's `datasets` reads it, a split's word may stand among others: `test_2024`."""
    found = {names.SPLITS.get(word) for word in re.split(r"[-._ \d]+", names.key(name))} - {None}
    return found.pop() if len(found) == 1 else None


def _wrapping(paths: set[Folders]) -> Folders:
    """The lone folders on top, as unzipping leaves them, that hold nothing but folders."""
    tops = {path[:1] for path in paths}
    if len(tops) > 1 or min(map(len, paths)) < 2:
        return ()
    (top,) = tops
    if names.key(top[0]) in (*names.SPLITS, *names.NORMAL) or _is_unlabeled(top[0]):
        return ()
    return top + _wrapping({path[1:] for path in paths})


def _splits(paths: set[Folders], classes: bool) -> dict[str, str]:
    """The split of each top folder that is one. Beside `bus` and `car`, `train` is a class."""
    below: dict[str, set[str]] = collections.defaultdict(set)
    for path in (path for path in paths if path and not _is_unlabeled(path[0])):
        below[path[0]].update(map(names.key, path[1:2]))
    loose = {top: split for top in below if (split := split_in(top))}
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


def _without_splits(
    paths: set[Folders], classes: bool, top: bool
) -> dict[Folders, tuple[str, Folders]]:
    """Each path's split, and its other folders. The splits may lie below each product or class."""
    splits = _splits(paths, classes)
    # Further down, a lone folder with such a name may be anything.
    if len(set(splits.values())) < 2 - top and not (classes and set(splits.values()) == {"train"}):
        splits = {}
    found = {p: (splits[p[0]], p[1:]) if p and p[0] in splits else ("train", p) for p in paths}
    inside = collections.defaultdict(set)
    for path in (path for path in paths if len(path) > 1 and not splits):
        inside[path[0]].add(path[1:])
    for folder, below in inside.items():
        for path, (split, rest) in _without_splits(below, classes, False).items():
            found[folder, *path] = split, (folder, *rest)
    return found


def _labels(paths: set[Folders], notes: Findings) -> dict[Folders, str | None]:
    keyed = {
        path: tuple(map(names.key, itertools.takewhile(lambda n: not _is_unlabeled(n), path)))
        for path in paths
    }
    depth, classes = levels.of_classes(set(keyed.values()))
    if depth:
        notes.add(
            "folders",
            f"The classes are the folders that repeat further down: {sorted(classes)[:10]}.",
        )
    found = {}
    for path, keys in keyed.items():
        places = [depth] if keys[depth:] else [i for i, key in enumerate(keys) if key in classes]
        found[path] = path[places[0]] if places else None
    return found


def read(
    folders: Iterable[Folders], classes: bool, notes: Findings
) -> dict[Folders, tuple[str, str | None]]:
    """For each of these paths of folders, the split and, with `classes`, any label."""
    # Unzipping often puts a folder into another of the same name.
    single = {path: tuple(name for name, _ in itertools.groupby(path)) for path in folders}
    wrapping = _wrapping(set(single.values()))
    if wrapping and classes:
        notes.add("folders", f"All the images are below {'/'.join(wrapping)}, so that is no class.")
    places = _without_splits({path[len(wrapping) :] for path in single.values()}, classes, True)
    labels = _labels({rest for _, rest in places.values()}, notes) if classes else {}
    found = {path: places[own[len(wrapping) :]] for path, own in single.items()}
    return {path: (split, labels.get(rest)) for path, (split, rest) in found.items()}
