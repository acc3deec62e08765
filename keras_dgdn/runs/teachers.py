"""Opening whatever a user names as a teacher, and timing it beside its student."""

import dataclasses
import os
import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np

import dgdn_runtime
from dgdn_runtime import InputError, presets
from dgdn_runtime.predictor import Predictor
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.source import as_path
from keras_dgdn.features import keys
from keras_dgdn.runs import tasks
from keras_dgdn.runs.folder import RunFolder
from keras_dgdn.runs.run import Run
from keras_dgdn.using import opening

_TIMED_ROUNDS, _CALLS = 3, 3


@dataclasses.dataclass(frozen=True)
class Teacher:
    """A model as an ONNX file. `run` is the folder that it lies in, if it is a file of a run."""

    name: str
    export: Path
    predictor: Predictor
    run: RunFolder | None

    def identity(self) -> list[float]:
        """Numbers that change with the model, but not when it is exported again."""
        scale = self.predictor.metadata.preprocessing
        found = self.predictor.run(scale.cast(keys.probe(scale)))
        answer = found.get("probabilities", found.get("novelty", ()))
        return [round(float(each), 2) for each in (*found["code"][0, :8], *np.ravel(answer)[:8])]


def _refuse_captions(metadata: Any, name: str) -> None:
    if metadata.vocabulary:
        raise InputError(
            f"Expected a classifier or a model of normal images as the teacher. Found that {name} "
            "writes captions, which a student cannot learn."
        )


def _exported(model: Any, name: str, path: Path) -> Path:
    if not hasattr(model, "architecture"):
        raise InputError(
            "Expected the teacher to be a run, a model, a model's file or a preset. "
            f"Found: {model!r:.60}."
        )
    _refuse_captions(model.metadata(), name)
    model.export(path, novelty=tasks.of_model(model.metadata()).exports_novelty)
    return path


def open_teacher(given: Any, backbone: Any, scratch: Path) -> Teacher:
    """A `Run` or its folder, a model or its file, or a preset. Any export is made in `scratch`."""
    given, made, run = given.path if isinstance(given, Run) else given, scratch / "t.onnx", None
    if not isinstance(given, str | os.PathLike):
        export = _exported(given, name := getattr(given, "name", "the teacher"), made)
    else:
        name = os.fspath(given)
        source = name if presets.is_address(name) else as_path(given, "teacher")
        if (folder := RunFolder(Path(source))).read_metrics() or folder.unfinished_settings():
            source = RunFolder(Run(source).path).export
        run, found = RunFolder.beside(source), opening.find_export(source)
        export = found or _exported(opening.open_keras(source, backbone), name, made)
        backbone = found and backbone
    if backbone is not None:
        raise InputError(f"Expected no --backbone for {name}, which holds all that it needs.")
    predictor = opening.open_predictor(export, novelty=None, known_images=True)
    _refuse_captions(predictor.metadata, name)
    return Teacher(name, export, predictor, run)


class Reread:
    """A catalogue's files as a teacher reads them, by their ids. It reads each only once."""

    def __init__(self, catalogue: Catalogue, teacher: Predictor) -> None:
        self._catalogue, self._teacher = catalogue, teacher

    def __getitem__(self, ids: np.ndarray) -> np.ndarray:
        query = "SELECT path FROM images WHERE id = ?"
        paths = (os.fsdecode(self._catalogue.one(query, image)) for image in ids.tolist())
        return np.stack([self._teacher.read(path) for path in paths])


def costs(*exports: Path) -> list[dict[str, float]]:
    """Each file's `bytes`, and its `milliseconds` for one image on one core. They take turns."""
    models = [dgdn_runtime.load(path, threads=1) for path in exports]
    times: list[list[float]] = [[] for _ in models]
    for _ in range(_TIMED_ROUNDS):
        for model, record in zip(models, times, strict=True):
            scale = model.metadata.preprocessing
            model.run(image := scale.cast(keys.probe(scale)))  # This warms it up.
            for _ in range(_CALLS):
                started = time.perf_counter()
                model.run(image)
                record.append(1000 * (time.perf_counter() - started))
    return [
        {"milliseconds": round(statistics.median(record), 3), "bytes": path.stat().st_size}
        for path, record in zip(exports, times, strict=True)
    ]
