"""The folder that a run writes, and the part of it that lets an unfinished run go on."""

import contextlib
import csv
import hashlib
import json
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras_dgdn
from dgdn_runtime import InputError
from dgdn_runtime.presets import is_model_file
from dgdn_runtime.storage import DRAFT_PREFIX, replacing
from keras_dgdn.cli import console
from keras_dgdn.data import spreadsheet
from keras_dgdn.data.catalogue import Catalogue

FORMAT_VERSION = 1
_RESULTS = ("metrics.json", "report.html", "split.csv", "model.onnx", "demo.png")


def unfinished(run: Path) -> Path:
    """The folder of a run's settings and checkpoints, which goes when the run is complete."""
    return run / "unfinished"


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _write_json(path: Path, content: dict[str, Any]) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps({"format_version": FORMAT_VERSION} | content, indent=2) + "\n")


def check_free(run: Path, overwrite: bool) -> None:
    """Refuse a folder that is in use, or that cannot be written, before any time is spent."""
    if run.exists() and not run.is_dir():
        raise InputError(f"Expected a folder for the run at {run}. Found a file.")
    # A run that was stopped at its very start leaves only these.
    used = any(not path.name.startswith((DRAFT_PREFIX, "unfinished")) for path in run.glob("*"))
    used |= any(not path.name.startswith(DRAFT_PREFIX) for path in unfinished(run).glob("*"))
    if used and not overwrite and not _read_json(unfinished(run) / "settings.json"):
        raise InputError(
            f"Expected a new or empty folder for the run. Found files in {run}. Choose another "
            "--out, or pass --overwrite."
        )
    nearest = next(path for path in (run, *run.absolute().parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"Cannot write the run to {run}: {error.strerror}.") from None


def fingerprint(catalogue: Catalogue) -> dict[str, str]:
    """Digests that change with any image's pixels, any label or caption, and with the split."""
    found = {}
    for name, columns in {
        "images": "name, digest",
        "labels": "name, label",
        "split": "split",
    }.items():
        where, digest = "WHERE label NOT NULL" * (name == "labels"), hashlib.sha256()
        for row in catalogue.db.execute(f"SELECT {columns} FROM images {where} ORDER BY name, id"):
            digest.update(json.dumps(row).encode())
        found[name] = digest.hexdigest()
    if catalogue.has_captions:
        digest = hashlib.sha256()
        query = (
            "SELECT name, text FROM captions JOIN images ON image = id ORDER BY 1, captions.rowid"
        )
        for row in catalogue.db.execute(query):
            digest.update(json.dumps(row).encode())
        found["captions"] = digest.hexdigest()
    return found


def begin(run: Path, settings: dict[str, Any], overwrite: bool) -> bool:
    """Mark `run` as unfinished. True if it was so already, with the same data and settings."""
    path, settings = unfinished(run) / "settings.json", json.loads(json.dumps(settings))
    stored = _read_json(path)
    changed = [name for name, value in settings.items() if stored.get(name) != value]
    changed += ["format version"] * (stored.get("format_version") != FORMAT_VERSION)
    if stored and not changed:
        return True
    if stored and not overwrite:
        raise InputError(
            f"Expected the data and settings of the unfinished run in {run}. Found a change of "
            f"{', '.join(changed)}. Undo it to resume, choose another --out, or pass --overwrite "
            "to start again."
        )
    for checkpoint in unfinished(run).glob("*.npz"):
        checkpoint.unlink()
    _write_json(path, settings | {"version": keras_dgdn.__version__})
    return False


@contextlib.contextmanager
def resumable(run: Path) -> Iterator[None]:
    """Say how to go on, if the block is stopped by Ctrl-C or by the disk."""
    try:
        yield
    except (KeyboardInterrupt, OSError):
        if (unfinished(run) / "settings.json").exists():
            console.say(f"Stopped. The same command resumes the run in {run}.")
        raise


def write_model(run: Path, model: Any) -> None:
    """Save, then export. An earlier run's files never stay beside the new model."""
    model.save(run / "model.keras")
    for name in _RESULTS:
        (run / name).unlink(missing_ok=True)
    model.export(run / "model.onnx", novelty=not model.head)


def _split_rows(catalogue: Catalogue) -> Iterator[tuple[Any, ...]]:
    yield "file", "label", "group", "split"
    query = "SELECT name, class, grp, split FROM images ORDER BY split DESC, class < 0, name"
    for name, number, group, split in catalogue.db.execute(query):
        labeled = number >= 0 and not catalogue.has_captions
        yield name, catalogue.class_names[number] if labeled else "", group, split


def finish(run: Path, catalogue: Catalogue, metrics: dict[str, Any]) -> None:
    """Write `split.csv` and `metrics.json`, and drop what only resuming needed."""
    spreadsheet.write_csv(run / "split.csv", _split_rows(catalogue))
    _write_json(run / "metrics.json", metrics)
    (unfinished(run) / "settings.json").unlink()
    for leftover in (unfinished(run), *run.glob(f"{DRAFT_PREFIX}*")):
        shutil.rmtree(leftover)


def training_source(model: str | Path) -> Path | None:
    """Where the run's images were, if `model` is a file in a run's folder."""
    if not is_model_file(model):
        return None
    run = Path(model).parent
    source = _read_json(run / "metrics.json").get("source")
    return run / source if isinstance(source, str) else None


def trained_labels(model: str | Path) -> set[str]:
    """The images whose labels a run trained on, if `model` is a file in a run's folder."""
    run = Path(model).parent
    if not (is_model_file(model) and (run / "split.csv").is_file()):
        return set()
    with (run / "split.csv").open(encoding="utf-8-sig", errors="replace", newline="") as file:
        rows = (row for row in csv.DictReader(file) if row.get("split") == "train")
        return {spreadsheet.unescape(row.get("file", "")) for row in rows if row.get("label")}
