"""Opening a stored model."""

import json
import os
import zipfile
from typing import Any

import keras

from dgdn_runtime import InputError
from keras_dgdn.models.image_vae import ImageVAE
from keras_dgdn.models.labeled_vae import LabeledVAE

_OURS = [keras.saving.get_registered_name(model) for model in (ImageVAE, LabeledVAE)]


def _root_cause(error: BaseException) -> BaseException:
    """Keras wraps the error that says what is wrong in one that prints the whole config."""
    while error.__context__ and not isinstance(error, InputError):
        error = error.__context__
    return error


def load(path: str | os.PathLike[str], custom_objects: dict[str, Any] | None = None) -> Any:
    """Open a `.keras` file that one of these models saved. No code from the file runs.

    Args:
        path: The file.
        custom_objects: Classes by name, for an `augment` layer of your own.
    """
    path = os.path.abspath(path)
    expected = f"Expected a keras-dgdn model in {path}."
    try:
        with zipfile.ZipFile(path) as archive:
            config = json.loads(archive.read("config.json"))
        name, class_name = config["registered_name"], config["class_name"]
    except OSError as error:
        raise InputError(f"{expected} Found: {error.strerror or error}.") from None
    except Exception:  # A damaged archive fails in many ways.
        raise InputError(f"{expected} Found a file that is not a whole Keras model.") from None
    if name not in _OURS:
        raise InputError(f"{expected} Found a Keras model of another kind: {class_name}.")
    try:
        return keras.saving.load_model(path, custom_objects, safe_mode=True)
    except Exception as error:
        cause = str(_root_cause(error)).partition("\n")[0][:300]
        raise InputError(f"{expected} Found one that does not load: {cause}") from error
