"""`dgdn export`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from dgdn_runtime import InputError
from dgdn_runtime.storage import replacing
from keras_dgdn.cli import options, run_folder
from keras_dgdn.cli.opening import open_keras
from keras_dgdn.cli.streaming import sample_images

# At most this many of the user's images: some to calibrate on, and the others to compare on.
_SAMPLE = 2000


def _export_int8(model: Any, out: Path, draws: int | None, source: Path, limit: float) -> None:
    from keras_dgdn.exporting.export import to_onnx
    from keras_dgdn.exporting.quantize import quantize

    images = sample_images(source, model.pixel_scale.get(), _SAMPLE)
    graph, found = quantize(to_onnx(model, {"draws": model._draws(draws)}), images, limit)
    with replacing(out) as draft:
        draft.write_bytes(graph)
    print(f"Size: {found.int8_bytes:,} bytes; float {found.float_bytes:,}")
    print(f"Speed: {found.int8_ms:.4f} ms per image; float {found.float_ms:.4f}")
    print(f"Agreement: {1 - found.changed:.2%} of {found.compared:,} images not calibrated on")


def export(
    model: options.KerasModel,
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
        float,
        typer.Option(
            min=0, max=1, help="With --int8: refuse if a larger share of predictions changes."
        ),
    ] = 0.02,
    beam: options.Beam = None,
    novelty: options.Novelty = False,
    backbone: options.LocalBackbone = None,
) -> None:
    """Write the model as one ONNX file, once it is seen to agree with Keras."""
    if out.suffix.lower() != ".onnx":
        raise InputError(f"Expected a name that ends in .onnx for the export. Found: {out}.")
    if images and not int8:
        raise InputError("Expected --images only with --int8.")
    if int8 and novelty:
        raise InputError("Expected no --novelty with --int8, whose rounding would move the score.")
    loaded = open_keras(model, backbone)
    if beam is not None and not hasattr(loaded, "caption"):
        raise InputError("Expected a model with captions for --beam.")
    if int8 and not hasattr(loaded, "class_names"):
        raise InputError("Expected a model with classes to quantize. Found one without.")
    if not int8:
        loaded.export(out, draws=draws, novelty=novelty, **({} if beam is None else {"beam": beam}))
    elif (source := images or run_folder.training_source(model)) and source.exists():
        _export_int8(loaded, out, draws, source, max_changed)
    else:
        found = f"nothing at {source}" if source else f"no run beside {model} that names any"
        raise InputError(f"Expected images to calibrate on: pass --images. Found {found}.")
    print(f"Wrote {out}")
