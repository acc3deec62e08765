"""Giving a finished run new thresholds in all of its files, without its images."""

import dataclasses
from pathlib import Path
from typing import Any

from dgdn_runtime import InputError
from keras_dgdn import kinds
from keras_dgdn.judging.promises import Promises
from keras_dgdn.report.basis import Basis
from keras_dgdn.runs import records
from keras_dgdn.runs.folder import RunFolder
from keras_dgdn.targets.heads import HeadTarget
from keras_dgdn.trained_model import TrainedModel
from keras_dgdn.using import opening

_STALE_COMPARISON = "The student was compared with its teacher before its thresholds were changed."


def _refusal(folder: RunFolder, found: str) -> InputError:
    return InputError(
        f"Expected a run whose report can be written again in {folder.path}. Found {found}. To "
        f"write only an ONNX file with new thresholds, run `dgdn export` on {folder.model}."
    )


def _write_export(model: TrainedModel, old: Path | None, new: Path, novelty: bool) -> None:
    """A closed form's `old` file only needs new numbers. A network's heat map is traced again."""
    import onnx

    from keras_dgdn.graphs.export import export_onnx
    from keras_dgdn.graphs.finishing import replace_thresholds

    if old is None or model.for_export().is_traced:
        export_onnx(model.for_export(), new, novelty=novelty)
    else:
        graph = onnx.load(old, load_external_data=False)
        replace_thresholds(graph, model.metadata(), model.novelty_threshold if novelty else None)
        new.write_bytes(graph.SerializeToString())


def run_of(model: str, export: Path) -> RunFolder | None:
    """Give the run whose own two models these are, if it can be given new thresholds."""
    if (run := RunFolder.beside(model)) and run.basis.is_file():
        pairs = (Path(model), run.model), (export, run.export)
        return run if all(one.resolve() == own.resolve() for one, own in pairs) else None
    return None


def revise(folder: RunFolder, promises: Promises, clear: bool, backbone: Any) -> None:
    """Add these promises to those of the run, or with `clear`, put them in their place."""
    if promises == Promises() and not clear:
        raise InputError("Expected --recall, --max-error, --false-alarms or --clear. Found none.")
    with folder.revising() as draft:
        metrics = folder.todays_metrics()
        target, _, presenter = kinds.KINDS[metrics["kind"]]
        if isinstance(target, HeadTarget):
            raise InputError(f"Expected a model that has thresholds. Found one {target.model_is}.")
        if not folder.basis.is_file():
            lacking = "as in a captioner's run or one of an earlier release"
            raise _refusal(folder, f"no {folder.basis.name}, {lacking}")
        basis = Basis.load(folder.basis)
        unchanged = dict(basis.digests.items() & folder.digests().items())
        model = opening.open_model(folder.model, backbone)
        if folder.model.name not in unchanged:
            raise _refusal(folder, f"that {folder.model.name} has changed since the run wrote it")
        if clear:
            model.decider.drop_promises()
        model.decider.promise(promises, model.metadata().class_names)
        model.save(draft.model)
        old = folder.export if folder.export.name in unchanged else None
        _write_export(model, old, draft.export, target.always_novelty or model.usual_novelty)
        metrics["thresholds"] = records.thresholds(model)
        warnings = basis.warnings + [_STALE_COMPARISON] * ("distillation" in metrics)
        presenter.present(
            dataclasses.replace(basis, warnings=warnings), model, metrics, draft.report
        )
        basis.save(draft.basis, draft.digests())
        draft.write_metrics(metrics)
