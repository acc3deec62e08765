"""`dgdn embed`."""

import contextlib
import itertools
import os
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from dgdn_runtime import InputError, presets
from dgdn_runtime.storage import replacing
from keras_dgdn.checks import check_output, refuse_idle
from keras_dgdn.cli import console, flags
from keras_dgdn.data.spreadsheet import write_csv
from keras_dgdn.features import hub, sources
from keras_dgdn.using import embedding

_COUNT = 10


def _roles(first: str, others: list[Path], backbone: str | None) -> tuple[Any, Any, list[Path]]:
    """Give the model, the backbone and the images. The first argument may be any of the three."""
    if first == sources.USUAL or os.path.isfile(os.path.join(first, hub.CONFIG)):
        refuse_idle(backbone, "--backbone", f"after {first}, which is a backbone")
        return None, first, others
    if presets.is_model_file(first) or (others and not os.path.exists(first)):
        return first, backbone, others
    with contextlib.suppress(InputError):
        if others and presets.find(first):
            return first, backbone, others
    return None, backbone, [Path(first), *others]


@flags.adding("exclude")
def embed(
    model: Annotated[
        str, typer.Argument(metavar="[MODEL]", help="A .keras or .onnx file or a preset, if any.")
    ],
    images: Annotated[
        list[Path] | None,
        typer.Argument(metavar="IMAGES...", help="Image files, folders or .npz files."),
    ] = None,
    like: Annotated[
        Path | None, typer.Option(metavar="IMAGE", help="List the images most like this one.")
    ] = None,
    count: Annotated[int, typer.Option(min=1, help="How many images --like lists.")] = _COUNT,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A .csv or an .npz file. By default, CSV is printed."),
    ] = None,
    overwrite: flags.Overwrite = False,
    device: flags.Device = "cpu",
    backbone: Annotated[
        str | None,
        typer.Option(help="The pretrained network to use. With MODEL, a local copy of its own."),
    ] = None,
    **keywords: Any,
) -> None:
    """Write each image's code with its file name. Without MODEL, a backbone gives the codes."""
    check_output(out, overwrite, ".csv", *() if like else [".npz"])
    refuse_idle(count != _COUNT and not like, "--count", "without --like")
    trained, backbone, paths = _roles(model, images or [], backbone)
    if not paths:
        raise InputError(f"Expected images after {model}. Found none.")
    predictor, skipped = embedding.open_embedder(trained, backbone, device), console.Skipped()
    described = embedding.described(predictor, paths, skipped, keywords.get("exclude"))
    results = console.counted(described, "Encoding")
    if like:
        found = embedding.ranked(results, predictor.answer(like).code, count)
        write_csv(out, [["file", "likeness"], *([file, round(each, 4)] for file, each in found)])
    elif out and out.suffix.lower() == ".npz":
        files, codes = zip(*((result.file, result.code) for result in results), strict=True)
        with replacing(out) as draft, draft.open("wb") as file:
            np.savez(file, files=files, codes=codes)
    else:
        first = next(results)
        header = ["file", *(f"code_{i}" for i in range(len(first.code)))]
        rows = ([each.file, *each.code] for each in itertools.chain([first], results))
        write_csv(out, itertools.chain([header], rows))
    skipped.finish()
