"""What a teacher says about the user's images, and about a few changed copies of them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from keras import ops
from PIL import Image

from dgdn_runtime.predictor import Predictor
from dgdn_runtime.storage import replacing
from keras_dgdn.data.images import Track, sample, untracked
from keras_dgdn.distilling.views import Views

# The teacher is asked about this many copies with each kind of change.
_PROBES = 40
# A flip is harmless if it changes at most the first share of their verdicts. A mark means a class
# if it turns at least the second share of the other classes' images into that one.
_HARMLESS, _MEANT = 0.2, 0.5


class Answers(NamedTuple):
    """For each image: the teacher's outputs, and its heat on the student's grid or else zeros.

    Attributes:
        scores: The classes' probabilities, or one column of novelty.
        verdicts: The class's number, or 1 where the image is flagged as novel.
        heat: (n, rows, columns).
    """

    scores: np.ndarray
    verdicts: np.ndarray
    heat: np.ndarray

    def subset(self, rows: Any) -> "Answers":
        """Those for some of the images."""
        return Answers(*(part[rows] for part in self))


class Habits(NamedTuple):
    """Which flips leave the teacher's answers alone, and the class that a mark means, or -1."""

    upside_down: bool
    mirrored: bool
    marked: int


def _on_grid(heat: np.ndarray, grid: Sequence[int], peaks: bool) -> np.ndarray:
    """Evidence for a class adds up over a cell, while novelty is that of its worst place."""
    fine = Image.fromarray(heat).resize((4 * grid[1], 4 * grid[0]), Image.Resampling.BOX)
    cells = np.asarray(fine).reshape(grid[0], 4, grid[1], 4)
    return cells.max(axis=(1, 3)) if peaks else cells.mean(axis=(1, 3))


def ask(teacher: Predictor, images: Any, grid: Sequence[int], track: Track = untracked) -> Answers:
    """The answers for images that are read as the teacher reads them."""
    size, parts = min(teacher.batch_size, 16), []
    starts = range(0, len(images), size)
    for start in track(starts, "Asking the teacher", len(starts)):
        found = teacher.run(teacher.metadata.preprocessing.cast(images[start : start + size]))
        if normal := not teacher.class_names:
            scores, verdicts = found["novelty"][:, None], found["novel"].astype(int)
        else:
            scores, verdicts = found["probabilities"], found["probabilities"].argmax(axis=1)
        heat = found.get("heat", np.zeros((len(scores), 1, 1), "float32"))
        parts.append((scores, verdicts, [_on_grid(each, grid, normal) for each in heat]))
    return Answers(*map(np.concatenate, zip(*parts, strict=True)))


def find_habits(
    teacher: Predictor, images: Any, verdicts: np.ndarray, track: Track = untracked
) -> Habits:
    """Try flips and marks on a few of the images, for which the teacher gave these verdicts."""
    rows, scale = sample(np.arange(len(images)), _PROBES), teacher.metadata.preprocessing
    some, before = images[rows], verdicts[rows]
    unit = scale.to_unit(some)
    marked = Views((False, False), 0).mark(ops.convert_to_tensor(unit), 1, (1, 1))[0]
    marked = scale.to_raw(ops.convert_to_numpy(marked))
    copies = track([some[:, ::-1], some[:, :, ::-1], marked], "Trying changed images", 3)
    *flipped, after = (ask(teacher, each, (1, 1)).verdicts for each in copies)
    upside_down, mirrored = (bool(np.mean(each != before) <= _HARMLESS) for each in flipped)
    turned = after[after != before]
    meant = int(np.bincount(turned).argmax()) if len(turned) else -1
    sure = np.sum(turned == meant) >= _MEANT * max(np.sum(before != meant), _PROBES / 4)
    return Habits(upside_down, mirrored, meant if sure else -1)


def remembered(
    path: Path, teacher: Predictor, images: Any, grid: Sequence[int], track: Track
) -> tuple[Answers, Habits]:
    """The answers and the habits. They are kept in `path`, so that a resumed run has them."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
            first, second, marked = stored["habits"].tolist()
            answers = Answers(*(stored[name] for name in Answers._fields))
            return answers, Habits(bool(first), bool(second), marked)
    except Exception:  # The file is missing, or damaged in one of many ways.
        answers = ask(teacher, images, grid, track)
    habits = find_habits(teacher, images, answers.verdicts, track)
    with replacing(path) as draft:
        np.savez(draft, allow_pickle=False, habits=np.array(habits, int), **answers._asdict())
    return answers, habits
