"""One draw of made-up photos, from `train` and `distill` to the files that a user would serve.

A teacher, its student and the int8 file of each are measured through `dgdn_runtime`.
"""

import tempfile
from pathlib import Path

import keras
import numpy as np
from PIL import Image

import dgdn_runtime
import keras_dgdn as dgdn
from benchmarks.promises import measures
from keras_dgdn.judging.promises import Promises
from keras_dgdn.progress.reports import Reporter
from keras_dgdn.runs import exporting, int8

# For each problem: how many photos a part has, and the share of the parts that have a defect.
PROBLEMS = {"groups of three": (3, 0.3), "rare defects": (1, 0.07)}
_SIDE, _IMAGES, _LABELS, _NEW_IMAGES, _STUDENT_STEPS = 24, 900, 600, 3000, 200
_NAMES, _RECALL = ("defect", "good"), measures.RECALLS[0]


def _photos(count: int, problem: str, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Grainy plates, of which some have a spot. The photos of a part differ only in their grain."""
    size, share = PROBLEMS[problem]
    good = random.random(count // size) > share
    spots = np.zeros((len(good), _SIDE, _SIDE, 1))
    for part in np.flatnonzero(~good):
        top, left = random.integers(2, _SIDE - 5, 2)
        spots[part, top : top + 3, left : left + 3] = random.uniform(8, 120)
    grain = random.integers(90, 110, (count, _SIDE, _SIDE, 1))
    return (grain + spots.repeat(size, axis=0)).astype("uint8"), good.repeat(size).astype(int)


def _write(folder: Path, x: np.ndarray, y: np.ndarray, size: int) -> None:
    """Write the photos, their table, and a small random backbone that is quick to run."""
    (folder / "images").mkdir()
    for number, image in enumerate(x):
        Image.fromarray(image[..., 0]).save(folder / "images" / f"{number:04}.png")
    rows = [f"{i:04}.png,{_NAMES[y[i]] * (i < _LABELS)},{i // size}\n" for i in range(len(y))]
    (folder / "labels.csv").write_text("file,label,group\n" + "".join(rows))
    start = keras.initializers.GlorotUniform(0)
    convolve = keras.layers.Conv2D(6, 4, 2, activation="gelu", kernel_initializer=start)
    layers = [keras.Input((_SIDE, _SIDE, 1)), keras.layers.Rescaling(1 / 255), convolve]
    keras.Sequential(layers).save(folder / "backbone.keras")


def _measured(path: Path, x: np.ndarray, y: np.ndarray) -> measures.Figures:
    """An unusual photo is one with twice the grain."""
    served = dgdn_runtime.load(path)
    results, coarse = (
        served.predict(x),
        served.predict((2.0 * x - 100).clip(0, 255).astype("uint8")),
    )
    said = np.array([_NAMES.index(each.label or "") for each in results])
    sure, error = np.array([each.sure for each in results]), measures.MAX_ERRORS[0]
    return (
        measures.of_recall(_RECALL, said == 0, y == 0)
        | measures.of_sure(f"max {error}", sure, said != y, error)
        | {"false alarms": sum(bool(each.novel) for each in results) / len(x)}
        | {"missed": sum(not each.novel for each in coarse) / len(x)}
    )


def _files(run: dgdn.Run, x: np.ndarray, y: np.ndarray) -> tuple[measures.Figures, ...]:
    """The figures of a run's own file, and of its int8 file however many answers that changes."""
    model, out = str(run.path / "model.keras"), run.path / "int8.onnx"
    loaded = exporting.opened(model, out, None, Promises())
    int8.export_int8(loaded, model, out, None, None, 1.0, Reporter())
    return _measured(run.path / "model.onnx", x, y), _measured(out, x, y)


def draw(problem: str, seed: int) -> dict[str, measures.Figures]:
    """Make three promises with `train`, and measure them in each of the four files."""
    random = np.random.default_rng(seed)
    with tempfile.TemporaryDirectory() as name:
        _write(folder := Path(name), *_photos(_IMAGES, problem, random), PROBLEMS[problem][0])
        images, labels = folder / "images", folder / "labels.csv"
        teacher = dgdn.train(
            images,
            labels,
            out=folder / "teacher",
            backbone=folder / "backbone.keras",
            recall={"defect": _RECALL},
            max_error=measures.MAX_ERRORS[0],
            false_alarms=measures.FALSE_ALARMS,
        )
        student = dgdn.distill(teacher, images, labels, out=folder / "small", steps=_STUDENT_STEPS)
        new, found = _photos(_NEW_IMAGES, problem, random), {}
        for role, run in (("Teacher", teacher), ("Student", student)):
            found[f"{role}, {problem}"], found[f"{role} in int8, {problem}"] = _files(run, *new)
        return found
