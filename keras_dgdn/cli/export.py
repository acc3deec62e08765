"""`dgdn export`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from dgdn_runtime import InputError
from keras_dgdn.checks import refuse_idle
from keras_dgdn.cli import console, flags
from keras_dgdn.cli.thresholds import thresholds
from keras_dgdn.judging.decider import CHOSE_WEIGHTS
from keras_dgdn.judging.promises import Promises
from keras_dgdn.options import PROMISES
from keras_dgdn.report import choices
from keras_dgdn.runs import exporting, records, revising
from keras_dgdn.runs.folder import RunFolder
from keras_dgdn.runs.int8 import export_int8

_MAX_CHANGED = 0.02


@flags.adding(*PROMISES)
def export(
    model: flags.KerasModel,
    out: Annotated[Path, typer.Argument(metavar="OUT.onnx", help="The file to write.")],
    draws: Annotated[
        int | None,
        typer.Option(
            min=0, help="Average this many draws; 0 for one pass. By default, the recipe's."
        ),
    ] = None,
    int8: Annotated[bool, typer.Option("--int8", help="Quantize to 8-bit integers.")] = False,
    images: Annotated[
        Path | None,
        typer.Option(
            help="With --int8: a folder or .npz to calibrate on. By default, the run's own."
        ),
    ] = None,
    max_changed: Annotated[
        float | None,
        typer.Option(
            min=0,
            max=1,
            help="With --int8: refuse if more of the answers, or of a class's, change.",
        ),
    ] = None,
    beam: flags.Beam = None,
    novelty: Annotated[
        bool | None,
        typer.Option(
            help="Add how unlike the training set each image is. On a backbone it is added."
        ),
    ] = None,
    heat: Annotated[
        bool, typer.Option(help="Keep the heat map. A small model is quicker without it.")
    ] = True,
    backbone: flags.LocalBackbone = None,
    **keywords: Any,
) -> None:
    """Write the model as one ONNX file, once it is seen to agree with the model itself.

    New thresholds go into that file alone. To give them to a whole run, use `dgdn thresholds`.
    """
    promises = Promises.check(**keywords)
    if images and not int8:
        raise InputError("Expected --images only with --int8.")
    refuse_idle(max_changed is not None and not int8, "--max-changed", "without --int8")
    max_changed = _MAX_CHANGED if max_changed is None else max_changed
    if promises != Promises() and (run := revising.run_of(model, out)):
        if int8 or not heat or (draws, beam, novelty) != (None,) * 3:
            raise InputError(
                f"Expected only thresholds for {out}, which the run's report describes. For other "
                "settings, name another file."
            )
        return thresholds(run.path, False, backbone, **keywords)
    if promises.false_alarms and novelty is False:
        raise InputError("Expected no --false-alarms with --no-novelty.")
    if int8 and not heat:
        raise InputError("Expected either --int8 or --no-heat. Found both.")
    if int8 and beam is not None:
        raise InputError(
            "Expected a model with captions for --beam, and one with classes for --int8."
        )
    loaded = exporting.opened(model, out, backbone, promises)
    if promises.need_labels and (beside := RunFolder.beside(model)) and beside.went_back():
        console.say(f"Warning: {CHOSE_WEIGHTS}")
    if int8:
        with console.reporter() as told:
            found = export_int8(loaded, model, out, draws, images, max_changed, told, novelty)
        lines = found.lines()
    else:
        exporting.export(loaded, out, beam, draws, novelty, heat)
        lines = choices.describe(records.thresholds(loaded))
    console.show(*lines, f"Wrote {out}")
