"""Exporting a stored model, in floats or in 8-bit integers."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from dgdn_runtime import InputError
from dgdn_runtime.rule import Rule
from dgdn_runtime.storage import replacing
from keras_dgdn.judging.promises import Promises
from keras_dgdn.progress.reports import Reporter
from keras_dgdn.runs import tasks
from keras_dgdn.runs.folder import RunFolder
from keras_dgdn.using import opening
from keras_dgdn.using.streaming import sample_images

if TYPE_CHECKING:
    from keras_dgdn.graphs.quantize import Comparison

# At most this many of the user's images: some to calibrate on, and the others to compare on.
_SAMPLE, _SAMPLE_ON_A_BACKBONE = 2000, 500


def _check_name(out: Path) -> None:
    if out.suffix.lower() != ".onnx":
        raise InputError(f"Expected a name that ends in .onnx for the export. Found: {out}.")


def opened(model: str, out: Path, backbone: Any, promises: Promises) -> Any:
    """The model in a `.keras` file or a preset, with these promises, for an export to `out`."""
    _check_name(out)
    loaded = opening.open_keras(model, backbone)
    loaded.decider.promise(promises, loaded.metadata().class_names)
    return loaded


def export(loaded: Any, out: Path, beam: int | None, draws: int | None, novelty: Any) -> None:
    """Write such a model to `out`."""
    task, rule = tasks.of_model(loaded.metadata()), loaded.decider.rule
    if draws not in (None, loaded.recipe.draws) and rule and (rule.catches or rule.max_error):
        raise InputError("Expected no --draws with thresholds, which were set without that flag.")
    loaded.export(out, draws=draws, novelty=novelty, **task.search_options(beam=beam))


def export_int8(
    loaded: Any,
    model: str,
    out: Path,
    draws: int | None,
    images: Path | None,
    max_changed: float,
    reporter: Reporter,
) -> "Comparison":
    """Write a classifier in 8-bit integers, calibrated on `images` or on those of its run."""
    from keras_dgdn.graphs.export import to_onnx
    from keras_dgdn.graphs.quantize import quantize

    if not loaded.metadata().class_names:
        raise InputError("Expected a model with classes to quantize. Found one without.")
    if (rule := loaded.decider.rule or Rule()).false_alarms:
        raise InputError(
            "Expected a model without --false-alarms for --int8, whose rounding would move the "
            "novelty score. Found one that was trained with that flag."
        )
    run = RunFolder.beside(model)
    if not ((source := images or (run and run.training_source())) and source.exists()):
        found = f"nothing at {source}" if source else f"no run beside {model} that names any"
        raise InputError(f"Expected images to calibrate on: pass --images. Found {found}.")
    most = _SAMPLE if loaded.modelled.has_pixels else _SAMPLE_ON_A_BACKBONE
    pixels = sample_images(source, loaded.pixel_scale.get(), most, reporter)
    graph, comparison = quantize(to_onnx(loaded, {"draws": draws}), pixels, max_changed, rule)
    with replacing(out) as draft:
        draft.write_bytes(graph)
    if loaded.usual_novelty:
        reporter.say("This file does not flag novel images, since rounding would move that score.")
    return comparison
