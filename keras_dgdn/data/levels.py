"""Which level of folders holds the classes, where there are several."""

import collections
import re

from dgdn_runtime import InputError
from keras_dgdn.data import names

Folders = tuple[str, ...]
_VERDICTS = {*names.NORMAL, *names.FAULTY}
# Folders with these names hold files, whatever those show.
_CONTAINER = re.compile(
    r"(jpeg|png|raw )?(im(age|g)|photo|picture|frame|file)s?|data(set)?|raw|rgb"
)
_DATE = re.compile(r"(19|20)\d\d([-_. ]?\d\d?){0,2}([-_ t].*)?|(\d\d?[-_.]){2}(19|20)?\d\d")
_SOURCE = re.compile(
    r"(.*[-_. ])?(line|day|week|month|shift|batch|lot|run|session|site|station|cam(era)?|machine|"
    r"plant|plate|well|slide|patient|subject|product|part|set|fold|folder|scan|video)"
    r"([-_. #].*|\d.*|[a-d])|(mon|tues|wednes|thurs|fri|satur|sun)day"
)
# Numbered folders with one of these words are classes, and any others are a series.
_NUMBERED_CLASS = re.compile(r"(class|grade|type|kind|category|label|stage|level|defect|n|c|)")


def is_container(name: str) -> bool:
    """Say whether a folder's name says only that it holds images."""
    return bool(_CONTAINER.fullmatch(names.key(name)))


def _is_series(level: set[str]) -> bool:
    """Whether these folders' names are those of days, lines or the like."""
    if all(any(each.fullmatch(name) for each in (_CONTAINER, _DATE, _SOURCE)) for name in level):
        return True
    stems = {re.sub(r"[-_. #]*\d+$", "", name) for name in level}
    return len(level) > 1 and len(stems) == 1 and not _NUMBERED_CLASS.fullmatch(stems.pop())


def _repeated(paths: set[Folders], depth: int) -> tuple[int, float]:
    """How many of a level's names repeat, and the share of its folders that have those."""
    counts = collections.Counter(own[-1] for own in {p[: depth + 1] for p in paths if p[depth:]})
    several = [count for count in counts.values() if count > 1]
    return len(several), sum(several) / counts.total()


def _ambiguous(first: set[str], second: set[str]) -> InputError:
    return InputError(
        f"Expected one level of folders to be the classes. Found that {sorted(first)[:5]} could "
        f"be, and so could {sorted(second)[:5]} below them. Put the images straight into "
        "a folder for each class, or give the labels in a table with --labels."
    )


def of_classes(paths: set[Folders]) -> tuple[int, set[str]]:
    """Give the depth and the names of the class folders. The paths hold keys, and no splits."""
    depths = range(max(map(len, paths), default=0) or 1)
    levels = [{path[depth] for path in paths if path[depth:]} for depth in depths]
    for depth in depths[1:]:
        if len(levels[depth]) > 1 and levels[depth] < levels[0]:
            return depth, levels[depth]  # Some class folders are on top, and others further down.
    repeats = {depth: _repeated(paths, depth) for depth in depths[1:]}
    judged = [depth for depth in depths if levels[depth] & _VERDICTS]
    if judged and (not judged[0] or repeats[judged[0]][0] or levels[judged[0]] <= _VERDICTS):
        return judged[0], levels[judged[0]]
    on_top = [] if _is_series(levels[0]) else [0]
    repeating = [
        d for d, (count, _) in repeats.items() if count > (bool(on_top) or len(levels[d]) < 2)
    ]
    deeper = [depth for depth in repeating if not _is_series(levels[depth])]
    if not deeper:
        if repeating and not on_top:
            raise _ambiguous(levels[0], levels[repeating[0]])
        return 0, levels[0]
    if len(deeper) > 1:
        raise _ambiguous(levels[deeper[0]], levels[deeper[1]])
    if on_top and repeats[deeper[0]][1] < 0.5:
        raise _ambiguous(levels[0], levels[deeper[0]])
    return deeper[0], levels[deeper[0]]
