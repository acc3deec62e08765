"""Exporting a stored model."""

from pathlib import Path
from typing import Any

from dgdn_runtime import InputError
from keras_dgdn import kinds
from keras_dgdn.judging.promises import Promises
from keras_dgdn.trained_model import TrainedModel
from keras_dgdn.using import opening


def _check_name(out: Path) -> None:
    if out.suffix.lower() != ".onnx":
        raise InputError(f"Expected a name that ends in .onnx for the export. Found: {out}.")


def check_draws(loaded: TrainedModel, draws: int | None) -> None:
    """Refuse a number of draws that the model cannot take, or that would void its thresholds."""
    if draws and not loaded.for_export().is_traced:
        raise InputError("Expected no --draws for a model in closed form, which draws nothing.")
    rule = loaded.decider.rule
    if draws not in (None, loaded.usual_draws) and rule and (rule.catches or rule.max_error):
        raise InputError("Expected no --draws with thresholds, which were set without that flag.")


def opened(model: str, out: Path, backbone: Any, promises: Promises) -> TrainedModel:
    """Open the model in a `.keras` file or a preset, with these promises, to export to `out`."""
    _check_name(out)
    loaded = opening.open_model(model, backbone)
    loaded.decider.promise(promises, loaded.metadata().class_names)
    return loaded


def export(
    loaded: TrainedModel, out: Path, beam: int | None, draws: int | None, novelty: Any, heat: bool
) -> None:
    """Write such a model to `out`."""
    from keras_dgdn.graphs.export import export_onnx

    target = kinds.of_model(loaded.metadata()).target
    check_draws(loaded, draws)
    settings = {"draws": draws, "novelty": loaded.usual_novelty if novelty is None else novelty}
    export_onnx(loaded.for_export(), out, heat=heat, **settings, **target.search_options(beam=beam))
