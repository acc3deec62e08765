"""Exporting a stored model, in floats or in 8-bit integers."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from dgdn_runtime import InputError
from dgdn_runtime.storage import replacing
from keras_dgdn.runs import opening, tasks
from keras_dgdn.runs.folder import RunFolder
from keras_dgdn.runs.progress import Reporter
from keras_dgdn.runs.streaming import sample_images

if TYPE_CHECKING:
    from keras_dgdn.exporting.quantize import Comparison

# At most this many of the user's images: some to calibrate on, and the others to compare on.
_SAMPLE, _SAMPLE_ON_A_BACKBONE = 2000, 500


def _check_name(out: Path) -> None:
    if out.suffix.lower() != ".onnx":
        raise InputError(f"Expected a name that ends in .onnx for the export. Found: {out}.")


def export(model: str, out: Path, backbone: Any, beam: int | None, **settings: Any) -> None:
    """Write the model in a `.keras` file or a preset to `out`, with `model.export`'s settings."""
    _check_name(out)
    loaded = opening.open_keras(model, backbone)
    loaded.export(out, **settings, **tasks.of_model(loaded.metadata()).search_options(beam=beam))


def export_int8(
    model: str,
    out: Path,
    backbone: Any,
    draws: int | None,
    images: Path | None,
    max_changed: float,
    reporter: Reporter,
) -> "Comparison":
    """Write a classifier in 8-bit integers, calibrated on `images` or on those of its run."""
    _check_name(out)
    loaded = opening.open_keras(model, backbone)
    from keras_dgdn.exporting.export import to_onnx
    from keras_dgdn.exporting.quantize import quantize

    if not loaded.metadata().class_names:
        raise InputError("Expected a model with classes to quantize. Found one without.")
    run = RunFolder.beside(model)
    if not ((source := images or (run and run.training_source())) and source.exists()):
        found = f"nothing at {source}" if source else f"no run beside {model} that names any"
        raise InputError(f"Expected images to calibrate on: pass --images. Found {found}.")
    most = _SAMPLE if loaded.modelled.has_pixels else _SAMPLE_ON_A_BACKBONE
    pixels = sample_images(source, loaded.pixel_scale.get(), most, reporter)
    graph, comparison = quantize(to_onnx(loaded, {"draws": draws}), pixels, max_changed)
    with replacing(out) as draft:
        draft.write_bytes(graph)
    return comparison
