"""`distill`, whose run learns from a teacher."""

import os
import tempfile
from pathlib import Path
from typing import Any

from dgdn_runtime import InputError, presets
from keras_dgdn.data.several import source_of
from keras_dgdn.data.source import AnyPath, AnyPaths, as_path
from keras_dgdn.learners import teachers
from keras_dgdn.learners.from_a_teacher import StudentTrainer
from keras_dgdn.options import GROUPED_TABLE, PROMISES, RUNNING, Options, takes
from keras_dgdn.progress.display import Watcher, reporting
from keras_dgdn.runs import stages
from keras_dgdn.runs.folder import RunFolder
from keras_dgdn.runs.run import Run


def _open(given: Any, backbone: Any, out: RunFolder, scratch: Path) -> teachers.OpenedTeacher:
    """A run's folder stands for its ONNX file. A file in a run's folder knows that run's labels."""
    given = given.path if isinstance(given, Run) else given
    if not isinstance(given, str | os.PathLike):
        return teachers.open_teacher(
            given, getattr(given, "name", "the teacher"), backbone, scratch
        )
    name = os.fspath(given)
    source = name if presets.is_address(name) else as_path(given, "teacher")
    if (folder := RunFolder(Path(source))).read_metrics() or folder.unfinished_settings():
        source = RunFolder(Run(source).path).export
    if (run := RunFolder.beside(source)) and run.model.exists() and run.is_at(out.path):
        raise InputError(f"Expected a new folder for the student. Found the teacher's, {out.path}.")
    return teachers.open_teacher(
        source, name, backbone, scratch, run.listed_as_learned() if run else ()
    )


@takes(*GROUPED_TABLE, *RUNNING, *PROMISES, "seed", "size", "backbone")
def distill(
    teacher: Any,
    images: AnyPaths,
    labels: AnyPaths | None = None,
    *,
    out: AnyPath,
    progress: Watcher = None,
    options: Options,
) -> Run:
    """Train a small, fast model to answer as `teacher` does, and write it as a run in `out`.

    This is `dgdn distill`. The run's report and `metrics["distillation"]` set the two models side
    by side, and say whether the student is good enough. The same call resumes a stopped run.

    The student makes its teacher's promises again, on images that it does not train on. `recall`,
    `max_error` and `false_alarms` add to them, or replace one of the same kind.

    Args:
        teacher: A classifier or a model of normal images: a `Run` or its folder, a model, a
            `.keras` or `.onnx` file, or a preset.
        images: A folder, a list of folders, or an `.npz` file. The more images the better, and
            they need no labels.
        labels: A table of files and labels. A label corrects the teacher's answer in training,
            and scores both models where its image is held out.
        out: The folder to write.
        progress: A function to call with each report of progress, or False for silence.
        size: The longer side of the student's images. By default, 128 for each 224 pixels of the
            teacher's, and never more than the teacher's own.
        start_from: The network that the student starts from. By default "none", for random
            weights. The preset "photos" is for research only.
        backbone: A local copy of the teacher's backbone, as for `load`.

    Raises:
        ValueError: If the input cannot be used. The message says why.
    """
    source = source_of(images, labels, options)
    folder = RunFolder.for_run(out, source.paths)
    with reporting(progress, options.verbose) as reporter, tempfile.TemporaryDirectory() as scratch:
        opened = _open(teacher, options.backbone, folder, Path(scratch))
        with stages.claiming(folder, options, reporter) as options:
            return stages.run(StudentTrainer(opened, source, options, reporter), source, folder)
