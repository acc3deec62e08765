"""The folder that a run writes: `model.keras`, `model.onnx` and `metrics.json`."""

import json
import tempfile
from pathlib import Path
from typing import Any

from dgdn_runtime import InputError
from keras_dgdn.atomic import replacing

FORMAT_VERSION = 1


def check_free(run: Path, overwrite: bool) -> None:
    """Refuse a folder that is in use, or that cannot be written, before any time is spent."""
    if run.exists() and not run.is_dir():
        raise InputError(f"Expected a folder for the run at {run}. Found a file.")
    if run.exists() and any(run.iterdir()) and not overwrite:
        raise InputError(
            f"Expected a new or empty folder for the run. Found files in {run}. Choose another "
            "--out, or pass --overwrite."
        )
    nearest = next(path for path in (run, *run.absolute().parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise InputError(f"Cannot write the run to {run}: {error.strerror}.") from None


def write_model(run: Path, model: Any) -> None:
    """Save, then export. An earlier run's files never stay beside the new model."""
    model.save(run / "model.keras")
    for name in ("model.onnx", "metrics.json"):
        (run / name).unlink(missing_ok=True)
    model.export(run / "model.onnx")


def write_metrics(run: Path, metrics: dict[str, Any]) -> None:
    """Write `metrics.json`."""
    with replacing(run / "metrics.json") as draft:
        draft.write_text(json.dumps({"format_version": FORMAT_VERSION} | metrics, indent=2) + "\n")


def training_source(run: Path) -> Path | None:
    """Where the run's images were, if `run` is a run's folder."""
    try:
        return run / json.loads((run / "metrics.json").read_bytes())["source"]
    except (OSError, ValueError, KeyError, TypeError):
        return None
