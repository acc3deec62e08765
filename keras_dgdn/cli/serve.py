"""`dgdn serve`."""

from typing import Annotated

import typer

from dgdn_runtime import hosting
from keras_dgdn.cli import flags
from keras_dgdn.using.opening import open_predictor


def serve(
    model: flags.Model,
    port: flags.Port = hosting.USUAL_PORT,
    host: Annotated[
        str, typer.Option(help="Where to listen. With 0.0.0.0, other computers can connect.")
    ] = hosting.THIS_MACHINE,
    max_pixels: Annotated[int, typer.Option(help="Refuse a larger image.")] = hosting.USUAL_PIXELS,
    device: flags.Device = "cpu",
    backbone: flags.LocalBackbone = None,
) -> None:
    """Answer for images over HTTP: POST a file to /predict at the address that is printed."""
    served = open_predictor(model, device, backbone, novelty=None)
    hosting.serve(served, port=port, host=host, max_pixels=max_pixels)
