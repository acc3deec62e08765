"""Opening a stored model."""

import os
from typing import Any

import keras

from dgdn_runtime import InputError
from keras_dgdn import keras_archive
from keras_dgdn.features.backbone import standing_in
from keras_dgdn.lecture import Autoencoder, DenseVAE, StyleVAE
from keras_dgdn.models.captioning_vae import MISMATCH, CaptioningVAE
from keras_dgdn.models.heads import NumberModel, OutlineModel
from keras_dgdn.models.image_vae import ImageVAE
from keras_dgdn.models.labeled_vae import LabeledVAE
from keras_dgdn.models.normal_student import NormalStudent

_KINDS = (ImageVAE, LabeledVAE, CaptioningVAE, NormalStudent, Autoencoder, DenseVAE, StyleVAE)
_OURS = [keras.saving.get_registered_name(each) for each in (*_KINDS, NumberModel, OutlineModel)]


def _root_cause(error: BaseException) -> BaseException:
    """Keras wraps the error that says what is wrong in one that prints the whole config."""
    while error.__context__ and not isinstance(error, InputError):
        error = error.__context__
    return error


def load(
    path: str | os.PathLike[str],
    custom_objects: dict[str, Any] | None = None,
    *,
    backbone: Any = None,
) -> Any:
    """Open a `.keras` file that one of these models saved. No code from the file runs.

    Args:
        path: The file.
        custom_objects: Classes by name, for an `augment` layer of your own.
        backbone: A copy of the backbone that the model was trained on, in any form that a model
            takes. Without it, the backbone is fetched by its stored name.
    """
    path = os.path.abspath(path)
    expected = keras_archive.expected(path)
    name, class_name, _ = keras_archive.read_config(path)
    if name not in _OURS:
        raise InputError(f"{expected} Found a Keras model of another kind: {class_name}.")
    try:
        with standing_in(backbone):
            model = keras.saving.load_model(path, custom_objects, safe_mode=True)
    except Exception as error:
        root = _root_cause(error)
        cause = str(root).partition("\n")[0][: None if isinstance(root, InputError) else 300]
        if "CaptionHead" in str(error) and not isinstance(root, InputError):
            cause = MISMATCH
        raise InputError(f"{expected} Found one that does not load: {cause}") from error
    if isinstance(model, CaptioningVAE) and not model.words_match():
        raise InputError(f"{expected} Found one that does not load: {MISMATCH}")
    if backbone is not None and not model.backbone:
        raise InputError(f"Expected no backbone for {path}, which was trained without one.")
    return model
