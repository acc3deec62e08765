"""`dgdn pictures`."""

from pathlib import Path
from typing import Annotated

import typer

from dgdn_runtime import InputError
from dgdn_runtime.storage import replacing
from keras_dgdn.checks import check_output
from keras_dgdn.cli import console, flags
from keras_dgdn.using.opening import open_keras
from keras_dgdn.using.streaming import sample_images


def pictures(
    model: flags.KerasModel,
    images: flags.Folder,
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="Where to write the PNG files.")],
    overwrite: flags.Overwrite = False,
) -> None:
    """Draw reconstructions, samples, the latent space, the dictionaries and the switches."""
    if out.exists() and not out.is_dir():
        raise InputError(f"Expected a folder for the pictures at {out}. Found a file.")
    loaded = open_keras(model, any_kind=True)
    if not hasattr(loaded, "reconstruct"):
        raise InputError(f"Expected a model that redraws images in {model}. Found none.")
    from keras_dgdn.report import pictures as drawing

    with console.reporter() as reporter:
        x = sample_images(images, loaded.pixel_scale.get(), drawing.LOOKED_AT, reporter)
    found = {out / f"{name}.png": each for name, each in drawing.pictures(loaded, x).items()}
    for path in found:
        check_output(path, overwrite, ".png")
    for path, picture in found.items():
        with replacing(path) as draft:
            picture.save(draft, "PNG", optimize=True)
        print(path)
