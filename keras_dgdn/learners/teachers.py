"""Opening whatever a user names as a teacher, and timing it beside its student."""

import contextlib
import dataclasses
import os
import statistics
import time
import zipfile
from collections.abc import Container
from pathlib import Path
from typing import Any, cast

import numpy as np

import dgdn_runtime
from dgdn_runtime import InputError
from dgdn_runtime.manifest import KERAS
from dgdn_runtime.metadata import Metadata
from dgdn_runtime.predictor import Predictor
from keras_dgdn import keras_archive, kinds
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.features import keys
from keras_dgdn.judging.decider import Decider
from keras_dgdn.judging.held_out import HeldOut
from keras_dgdn.trained_model import TrainedModel
from keras_dgdn.using import opening

_TIMED_ROUNDS, _CALLS = 3, 3


@dataclasses.dataclass(frozen=True)
class OpenedTeacher:
    """A model as an ONNX file. `learned` has the names that its run lists as trained on.

    `held_out` has its answers for labels that it had not learned, if its `.keras` file is at hand.
    """

    name: str
    export: Path
    predictor: Predictor
    learned: Container[str]
    held_out: HeldOut | None

    def identity(self) -> list[float]:
        """Give numbers that change with the model, but not when it is exported again."""
        scale = self.predictor.metadata.preprocessing
        found = self.predictor.run(scale.cast(keys.probe(scale)))
        answer = found.get("probabilities", found.get("novelty", ()))
        return [round(float(each), 2) for each in (*found["code"][0, :8], *np.ravel(answer)[:8])]


def _require_teachable(metadata: Metadata, name: str) -> None:
    target = kinds.of_model(metadata).target
    if not (target.has_classes or target.always_novelty):
        raise InputError(
            f"Expected a classifier or a model of normal images as the teacher. Found that {name} "
            f"gives {target.name}, which a student cannot learn."
        )


def _exported(model: object, name: str, path: Path) -> Path:
    from keras_dgdn.graphs.export import export_onnx

    if not hasattr(model, "decider"):
        raise InputError(
            "Expected the teacher to be a run, a model, a model's file or a preset. "
            f"Found: {model!r:.60}."
        )
    trained = cast(TrainedModel, model)
    _require_teachable(about := trained.metadata(), name)
    export_onnx(trained.for_export(), path, novelty=kinds.of_model(about).target.always_novelty)
    return path


def _kept_beside(export: Path, about: Metadata, scratch: Path) -> HeldOut | None:
    """Read the held-out answers in the `.keras` file of an export's run, if it is that model's."""
    decider, stored = Decider(about.multi_label, float), export.with_name(KERAS)
    with contextlib.suppress(Exception):  # The file is missing, or damaged in one of many ways.
        keras_archive.read_config(str(stored))  # This checks the sizes of what it holds.
        with zipfile.ZipFile(stored) as archive:
            assets = [name for name in archive.namelist() if name.startswith(keras_archive.ASSETS)]
            archive.extractall(scratch, assets)
        decider.load(scratch / keras_archive.ASSETS, len(about.class_names))
    held = decider.held_out
    same = held and held.probabilities.shape[1] == len(about.class_names)
    return held if same and decider.marks == about.training_marks else None


def open_teacher(
    given: Any, name: str, backbone: Any, scratch: Path, learned: Container[str] = ()
) -> OpenedTeacher:
    """Open a model, its file or a preset. Any export that it needs is made in `scratch`."""
    export, made = None, scratch / "teacher.onnx"
    if isinstance(given, str | os.PathLike) and not (export := opening.find_export(given)):
        given, backbone = opening.open_model(given, backbone), None
    export = export or _exported(given, name, made)
    if backbone is not None:
        raise InputError(f"Expected no --backbone for {name}, which holds all that it needs.")
    predictor = opening.open_predictor(export, novelty=None, known_images=True)
    _require_teachable(predictor.metadata, name)
    held = (
        given.decider.held_out
        if export == made
        else _kept_beside(export, predictor.metadata, scratch)
    )
    return OpenedTeacher(name, export, predictor, learned, held)


class Reread:
    """A catalogue's files as a teacher reads them, by their ids. It reads each only once."""

    def __init__(self, catalogue: Catalogue, teacher: Predictor) -> None:
        self._catalogue, self._teacher = catalogue, teacher

    def __getitem__(self, ids: np.ndarray) -> np.ndarray:
        query = "SELECT path FROM images WHERE id = ?"
        paths = (os.fsdecode(self._catalogue.one(query, image)) for image in ids.tolist())
        return np.stack([self._teacher.read(path) for path in paths])


def costs(*exports: Path) -> list[dict[str, float]]:
    """Measure each file's `bytes`, and its `milliseconds` for one image on one core, in turns."""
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
