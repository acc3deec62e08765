"""The folder that a run writes, and the part of it that lets an unfinished run go on."""

import contextlib
import csv
import hashlib
import itertools
import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import filelock

import keras_dgdn
from dgdn_runtime import InputError
from dgdn_runtime.presets import is_model_file
from dgdn_runtime.storage import DRAFT_PREFIX, drafts_in, replacing
from keras_dgdn import migrating
from keras_dgdn.data import spreadsheet
from keras_dgdn.data.source import AnyPath, as_path
from keras_dgdn.learners.trainer import NETWORK_FOLDS, Checkpoints
from keras_dgdn.trained_model import TrainedModel

_CHECKPOINTS = (
    "main.npz",
    "main-images.npz",
    "labels-only.npz",
    "labels-only-images.npz",
    "teacher.npz",
    *(f"fold-{turn}.npz" for turn in range(NETWORK_FOLDS)),
)


def _read_ours(path: Path) -> dict[str, Any]:
    """The content of a JSON file that a run wrote. Any other file reads as empty."""
    try:
        content = dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
    return content if isinstance(content.get("format_version"), int) else {}


def _write_json(path: Path, content: dict[str, Any]) -> None:
    stated = {"format_version": migrating.RUN_VERSION}
    with replacing(path) as draft:
        draft.write_text(json.dumps(stated | content, indent=2) + "\n")


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _remove_if_empty(*folders: Path) -> None:
    for folder in folders:
        with contextlib.suppress(OSError):
            folder.rmdir()


class RunFolder:
    """The names of a run's files, and the order in which they are written and removed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.model, self.export = path / "model.keras", path / "model.onnx"
        self.report, self.log = path / "report.html", path / "progress.log"
        self.split, self.metrics = path / "split.csv", path / "metrics.json"
        self.basis, self.demo_picture = path / "answers.npz", path / "demo.png"
        # This holds a whole set of new files, from when the last is written until all are moved.
        self._revision = path / f"{DRAFT_PREFIX}revised"
        # These exist only until the run is complete.
        self.unfinished = path / "unfinished"
        self._settings = self.unfinished / "settings.json"
        self._checkpoints = [self.unfinished / name for name in _CHECKPOINTS]
        main, _, comparison, _, teacher, *folds = self._checkpoints
        self.checkpoints = Checkpoints(main, comparison, teacher, folds)

    @classmethod
    def for_run(cls, out: AnyPath, images: list[Path]) -> "RunFolder":
        """The folder `out`, unless it is that of the images."""
        if any(map((folder := cls(as_path(out, "out"))).is_at, images)):
            raise InputError(
                f"Expected a folder of its own for the run. Found the images' own, {out}."
            )
        return folder

    def is_at(self, path: Path) -> bool:
        """Whether `path` names this folder."""
        return self.path.resolve() == path.resolve()

    @classmethod
    def beside(cls, model: str | os.PathLike[str]) -> "RunFolder | None":
        """The folder that holds `model`, if that is a file and not a preset."""
        return cls(Path(model).parent) if is_model_file(model) else None

    def read_metrics(self) -> dict[str, Any]:
        """The content of `metrics.json`, which is empty where no run has finished."""
        return _read_ours(self.metrics)

    def todays_metrics(self) -> dict[str, Any]:
        """Give those metrics as this release writes them, or refuse a later release's."""
        return (stored := self.read_metrics()) and migrating.metrics(stored, self.path)

    def unfinished_settings(self) -> dict[str, Any]:
        """The settings of a run that was stopped here, or nothing."""
        return _read_ours(self._settings)

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        """The lock ends with the process, however that ends."""
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"Expected a folder for the run at {self.path}. Found a file.")
        folders = (self.path, *self.path.absolute().parents)
        new = list(itertools.takewhile(lambda folder: not folder.exists(), folders))
        lock = filelock.FileLock(self.path / f"{DRAFT_PREFIX}lock", blocking=False)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except filelock.Timeout:
            raise InputError(
                f"Another run is still writing to {self.path}. Wait for it to end, stop it, or "
                "choose another --out."
            ) from None
        except OSError as error:
            raise InputError(f"Cannot write the run to {self.path}: {error.strerror}.") from None
        try:
            self.complete_revision()
            yield
        finally:
            # This is safe while the lock is held: filelock never accepts a lock on a deleted file.
            with contextlib.suppress(OSError):
                Path(lock.lock_file).unlink()
            lock.release()
            _remove_if_empty(*new)

    @contextlib.contextmanager
    def claimed(self, overwrite: bool) -> Iterator[None]:
        """Hold the folder for one run."""
        with self._locked():
            self._check_free(overwrite)
            yield

    @contextlib.contextmanager
    def revising(self) -> Iterator["RunFolder"]:
        """Give an empty run of the same name, whose files all replace this one's, or none does."""
        with self._locked(), drafts_in(self.path) as drafts:
            (draft := Path(drafts, self.path.resolve().name)).mkdir()
            yield RunFolder(draft)
            for path in draft.iterdir():
                with path.open("rb+") as file:  # A full disk may show only now.
                    os.fsync(file.fileno())
            try:
                draft.rename(self._revision)
            finally:
                self.complete_revision()

    def complete_revision(self) -> None:
        """Put the new files in place, also if the process that wrote them was killed."""
        if self._revision.is_dir():
            for path in (self.model, self.export, self.basis, self.report, self.metrics):
                with contextlib.suppress(FileNotFoundError):  # It has been moved already.
                    (self._revision / path.name).replace(path)
            _remove_if_empty(self._revision)

    @contextlib.contextmanager
    def explaining_stops(self, say: Callable[[str], None]) -> Iterator[None]:
        """Say how to go on, if the block is stopped by Ctrl-C or by the disk."""
        try:
            yield
        except (KeyboardInterrupt, OSError) as error:
            if self.unfinished_settings():
                say(f"Stopped. The same command resumes the run in {self.path}.")
            if isinstance(error, OSError) and error.errno and not error.filename:
                error.filename = str(self.path)
            raise
        except Exception as error:
            if type(error).__name__ == "ResourceExhaustedError":  # TensorFlow's
                raise MemoryError(str(error).partition("\n")[0]) from error
            raise

    def _check_free(self, overwrite: bool) -> None:
        if self.unfinished_settings():
            return
        taken = [path for path in (self._settings, *self._checkpoints) if path.exists()]
        if taken or self.unfinished.is_file():
            raise InputError(
                f"A run keeps its checkpoints in {self.unfinished}. Found "
                f"{(*taken, self.unfinished)[0]}, which belongs to no unfinished run. Move it, or "
                "choose another --out."
            )
        # A run that was stopped at its very start leaves only drafts, and their folder.
        inside = {*self.path.iterdir(), *self.unfinished.glob("*")} - {self.unfinished}
        if not overwrite and any(not path.name.startswith(DRAFT_PREFIX) for path in inside):
            raise InputError(
                f"Expected a new or empty folder for the run. Found files in {self.path}. Choose "
                "another --out, or pass --overwrite."
            )

    def begin(self, settings: dict[str, Any], overwrite: bool) -> bool:
        """Mark the run as unfinished. True if it was so already, with these same settings."""
        stored, settings = self.unfinished_settings(), json.loads(json.dumps(settings))
        changed = migrating.changed_settings(stored, settings)
        if stored and not changed:
            return True
        if stored and not overwrite:
            raise InputError(
                f"Expected the data and settings of the unfinished run in {self.path}. Found a "
                f"change of {', '.join(changed)}. Undo it to resume, choose another --out, or pass "
                "--overwrite to start again."
            )
        for path in (*self._checkpoints, self.log):
            path.unlink(missing_ok=True)
        _write_json(self._settings, settings | {"version": keras_dgdn.__version__})
        return False

    def save_model(self, model: TrainedModel) -> None:
        """Write the `.keras` file. An earlier run's results never stay beside the new model."""
        earlier = self.read_metrics()
        model.save(self.model)
        if earlier:
            was_demo = Path(str(earlier.get("source"))).parts[-2:] == ("demo", "digits.npz")
            results = [self.metrics, self.report, self.split, self.export, self.basis]
            for path in results + [self.demo_picture] * was_demo:
                path.unlink(missing_ok=True)

    def write_metrics(self, metrics: dict[str, Any]) -> None:
        """Write `metrics.json`."""
        _write_json(self.metrics, metrics)

    def digests(self) -> dict[str, str]:
        """Give the SHA-256 of each of the two models that is there, under its file's name."""
        return {path.name: _digest(path) for path in (self.model, self.export) if path.is_file()}

    def finish(self, split: Iterable[Iterable[Any]], metrics: dict[str, Any]) -> None:
        """Write `split.csv` and `metrics.json`, and remove what only resuming needed."""
        spreadsheet.write_csv(self.split, split)
        self.write_metrics(metrics)
        for path in (*self._checkpoints, self._settings):
            path.unlink(missing_ok=True)
        for folder in (self.path, self.unfinished):
            for draft in filter(Path.is_dir, folder.glob(f"{DRAFT_PREFIX}{'?' * 8}")):
                shutil.rmtree(draft)
        _remove_if_empty(self.unfinished)

    def went_back(self) -> bool:
        """Say whether validation chose earlier weights, which an older model does not record."""
        metrics = self.read_metrics()
        return "validation" in metrics and metrics.get("kept_step") != metrics.get("steps")

    def training_source(self) -> Path | None:
        """Where the run's images were."""
        source = self.read_metrics().get("source")
        return self.path / source if isinstance(source, str) else None

    def listed_as_learned(self) -> set[str]:
        """Name the images that the run learned from, for a model that has no marks of them."""
        if not self.split.is_file():
            return set()
        alone = self.read_metrics().get("labeled") == 0
        with self.split.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            rows = (row for row in csv.DictReader(file) if row.get("split") == "train")
            files = (row.get("file", "") for row in rows if alone or row.get("label"))
            return set(map(spreadsheet.unescape, files))

    def listed_in(self, images: Path) -> set[str]:
        """Give those names only for the run's own images, since others may be called the same."""
        source = self.training_source()
        return (
            self.listed_as_learned() if source and source.resolve() == images.resolve() else set()
        )
