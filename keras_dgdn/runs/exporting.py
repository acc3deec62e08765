"""Exporting a stored model, in floats or in 8-bit integers."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from dgdn_runtime import InputError
from dgdn_runtime.rule import Rule
from dgdn_runtime.storage import replacing
from keras_dgdn import kinds
from keras_dgdn.judging.promises import Promises
from keras_dgdn.progress.reports import Reporter
from keras_dgdn.runs.folder import RunFolder
from keras_dgdn.trained_model import TrainedModel
from keras_dgdn.using import opening
from keras_dgdn.using.streaming import sample_images

if TYPE_CHECKING:
    from keras_dgdn.graphs.quantize import Comparison

# At most this many of the user's images: some to calibrate on, and the others to compare on.
_SAMPLE, _SAMPLE_ON_A_BACKBONE = 2000, 500


def _check_name(out: Path) -> None:
    if out.suffix.lower() != ".onnx":
        raise InputError(f"Expected a name that ends in .onnx for the export. Found: {out}.")


def _check_draws(loaded: TrainedModel, draws: int | None) -> None:
    if draws and not loaded.for_export().is_traced:
        raise InputError("Expected no --draws for a model in closed form, which draws nothing.")


def opened(model: str, out: Path, backbone: Any, promises: Promises) -> TrainedModel:
    """Open the model in a `.keras` file or a preset, with these promises, to export to `out`."""
    _check_name(out)
    loaded = opening.open_model(model, backbone)
    loaded.decider.promise(promises, loaded.metadata().class_names)
    return loaded


def export(
    loaded: TrainedModel, out: Path, beam: int | None, draws: int | None, novelty: Any
) -> None:
    """Write such a model to `out`."""
    from keras_dgdn.graphs.export import export_onnx

    target, rule = kinds.of_model(loaded.metadata()).target, loaded.decider.rule
    _check_draws(loaded, draws)
    if draws not in (None, loaded.usual_draws) and rule and (rule.catches or rule.max_error):
        raise InputError("Expected no --draws with thresholds, which were set without that flag.")
    settings = {"draws": draws, "novelty": loaded.usual_novelty if novelty is None else novelty}
    export_onnx(loaded.for_export(), out, **settings, **target.search_options(beam=beam))


def export_int8(
    loaded: TrainedModel,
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
    _check_draws(loaded, draws)
    most = _SAMPLE_ON_A_BACKBONE if loaded.backbone else _SAMPLE
    pixels = sample_images(source, loaded.metadata().preprocessing, most, reporter)
    graph, comparison = quantize(
        to_onnx(loaded.for_export(), draws=draws), pixels, max_changed, rule
    )
    with replacing(out) as draft:
        draft.write_bytes(graph)
    if loaded.usual_novelty:
        reporter.say("This file does not flag novel images, since rounding would move that score.")
    return comparison
