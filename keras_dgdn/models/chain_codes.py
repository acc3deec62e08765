"""Codes and training by section 5.1's Gibbs sampling or MCEM, which do without the encoder."""

import collections
import itertools
import math
import time
from typing import TYPE_CHECKING, Any

import keras
import numpy as np
from keras import ops

from dgdn_runtime import InputError
from keras_dgdn.inference import chains
from keras_dgdn.inference.learning import ChainLearner, final_beta
from keras_dgdn.inference.linear_decoder import LinearDecoder
from keras_dgdn.inference.margins import Margins
from keras_dgdn.layers.replicas import Tensor
from keras_dgdn.models.feeding import Feeder
from keras_dgdn.training import datasets

if TYPE_CHECKING:
    from keras_dgdn.models.image_vae import ImageVAE

# A run's usual sweeps. Its decoder is the mean over its last quarter, or section 5.1's 50 at most.
_SWEEPS, _AVERAGED = 40, 50
# The labels' weight, ξ. With more, codes move to suit their labels, and the SVM learns that move.
_LABEL_WEIGHT = 0.2


def _check_method(method: Any, draws: int | None = None) -> None:
    if method not in tuple(chains.METHODS) or draws is not None:
        raise InputError(
            "Expected `method` to be 'encoder', or else 'gibbs' or 'mcem' without `draws`. "
            f"Found: {method!r}."
        )


def infer(model: "ImageVAE", images: Any, method: str, draws: int | None) -> np.ndarray:
    """Each image's code under the model's decoder."""
    inputs = model.modelled.inputs(images)
    _check_method(method, draws)
    decoder = LinearDecoder.of(model.decoder, model.recipe, model.method != "encoder")

    def run(batch: Tensor) -> Tensor:
        pixels = ops.convert_to_numpy(model.modelled.to_unit(batch)).reshape(len(batch), -1)
        chain = chains.Chain(decoder, pixels, model.seed)
        return ops.convert_to_tensor(chains.METHODS[method](chain), "float32")

    return model.modelled.in_batches(run, inputs, 256 if decoder.quick else 100)


def _margins(model: "ImageVAE", y: np.ndarray | None) -> Margins | None:
    if y is None:
        return None
    model.targets.learn(y)
    if y.ndim == 1:
        y = np.where(y[:, None] < 0, -1, y[:, None] == np.arange(model.head.classes))
    beta = np.vstack(model.head.linear.get_weights())
    return Margins(np.where(y < 0, 0, 2.0 * y - 1), beta, _LABEL_WEIGHT * model.recipe.gamma)


def train(
    model: "ImageVAE",
    method: str,
    x: Any,
    y: Any,
    epochs: int | None,
    minutes: float | None,
    verbose: Any,
) -> keras.callbacks.History:
    """Train the decoder and any SVM for so many sweeps, or minutes."""
    _check_method(method)
    decoder = LinearDecoder.of(model.decoder, model.recipe, quick=True)
    if (model.head and not getattr(model.head, "is_svm", False)) or datasets.is_dataset(x):
        raise InputError(
            f"Expected images alone, or labels and head='svm', as arrays, with method={method!r}. "
            "It takes no softmax, captions or dataset."
        )
    x, y, _ = Feeder(model.modelled, model.targets, model.recipe).unpack(x, y)
    margins, inputs = _margins(model, y), model.modelled.training_inputs(x)
    pixels = model.modelled.in_batches(model.modelled.to_unit, inputs).reshape(len(inputs), -1)
    learner = ChainLearner(decoder, pixels, margins, method == "gibbs", model.seed)
    history, end = keras.callbacks.History(), time.monotonic() + 60 * (minutes or math.inf)
    history.set_model(model)
    history.on_train_begin()
    kept: collections.deque[list[Any]] = collections.deque(maxlen=_AVERAGED)
    sweeps = None if minutes else epochs or _SWEEPS
    bar = keras.utils.Progbar(sweeps, verbose=int(bool(verbose)), unit_name="sweep")
    for sweep in itertools.islice(itertools.count(), sweeps):
        learner.sweep()
        dictionaries = [stage.dictionary for stage in learner.decoder.stages]
        kept.append([*dictionaries, math.log(learner.decoder.precision)])
        history.on_epoch_end(sweep, logs := {"squared_error": learner.squared_error})
        bar.add(1, list(logs.items()))
        if time.monotonic() > end:
            break
    variables = [*(stage.dictionary for stage in model.decoder.stages), model.decoder.log_precision]
    last = list(kept)[-math.ceil(len(history.epoch) / 4) :]
    for variable, *values in zip(variables, *last, strict=True):
        variable.assign(np.mean(values, axis=0))
    if margins:
        decoder = LinearDecoder.of(model.decoder, model.recipe, quick=True)
        beta = final_beta(decoder, pixels, margins, model.seed)
        model.head.linear.set_weights([beta[:-1], beta[-1]])
        model.head.temperature.assign(1)
    model.method = method
    model.novelty_scale.fitted.assign(0)
    model.decider.restart()
    return history
