"""Codes by section 5.1's Gibbs sampling or MCEM, which do without the encoder."""

from typing import Any

import numpy as np
from keras import ops

from dgdn_runtime import InputError
from keras_dgdn.inference import chains
from keras_dgdn.inference.linear_decoder import LinearDecoder
from keras_dgdn.layers.replicas import Tensor


def infer(model: Any, images: Any, method: str, draws: int | None) -> np.ndarray:
    """Each image's code under the model's decoder."""
    inputs = model.modelled.inputs(images)
    if method not in tuple(chains.METHODS) or draws is not None:
        raise InputError(
            "Expected `method` to be 'encoder', or else 'gibbs' or 'mcem' without `draws`. "
            f"Found: {method!r}."
        )
    decoder = LinearDecoder(model.decoder, model.recipe)

    def run(batch: Tensor) -> Tensor:
        pixels = ops.convert_to_numpy(model.modelled.to_unit(batch)).reshape(len(batch), -1)
        chain = chains.Chain(decoder, pixels, model.seed)
        return ops.convert_to_tensor(chains.METHODS[method](chain), "float32")

    return model.modelled.in_batches(run, inputs, 100)
