"""Opening a stored model."""

import json
import os
import zipfile
from typing import Any

import keras

from dgdn_runtime import InputError
from keras_dgdn.features.backbone import stand_in
from keras_dgdn.lecture import Autoencoder, DenseVAE, StyleVAE
from keras_dgdn.models.captioning_vae import MISMATCH, CaptioningVAE
from keras_dgdn.models.image_vae import ImageVAE
from keras_dgdn.models.labeled_vae import LabeledVAE
from keras_dgdn.models.normal_student import NormalStudent

MAX_CONFIG_BYTES, MAX_ASSET_BYTES = 8_000_000, 64_000_000
_KINDS = (ImageVAE, LabeledVAE, CaptioningVAE, NormalStudent, Autoencoder, DenseVAE, StyleVAE)
_OURS = [keras.saving.get_registered_name(model) for model in _KINDS]


def _root_cause(error: BaseException) -> BaseException:
    """Keras wraps the error that says what is wrong in one that prints the whole config."""
    while error.__context__ and not isinstance(error, InputError):
        error = error.__context__
    return error


def _check_sizes(archive: zipfile.ZipFile, expected: str) -> None:
    """A small file can unpack to gigabytes, so the sizes are checked before anything is read."""
    others = [each for each in archive.infolist() if not each.filename.endswith(".h5")]
    for what, limit, members in (
        ("settings", MAX_CONFIG_BYTES, [e for e in others if e.filename.endswith(".json")]),
        ("files beside its weights", MAX_ASSET_BYTES, others),
    ):
        if (size := sum(each.file_size for each in members)) > limit:
            raise InputError(f"{expected} Found {size:,} bytes of {what}; the limit is {limit:,}.")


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
    expected = f"Expected a keras-dgdn model in {path}."
    try:
        with zipfile.ZipFile(path) as archive:
            _check_sizes(archive, expected)
            config = json.loads(archive.read("config.json"))
        name, class_name = config["registered_name"], config["class_name"]
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{expected} Found: {error.strerror or error}.") from None
    except Exception:  # A damaged archive fails in many ways.
        raise InputError(f"{expected} Found a file that is not a whole Keras model.") from None
    if name not in _OURS:
        raise InputError(f"{expected} Found a Keras model of another kind: {class_name}.")
    token = stand_in.set(backbone)
    try:
        model = keras.saving.load_model(path, custom_objects, safe_mode=True)
    except Exception as error:
        root = _root_cause(error)
        cause = str(root).partition("\n")[0][: None if isinstance(root, InputError) else 300]
        if "CaptionHead" in str(error) and not isinstance(root, InputError):
            cause = MISMATCH
        raise InputError(f"{expected} Found one that does not load: {cause}") from error
    finally:
        stand_in.reset(token)
    if isinstance(model, CaptioningVAE) and not model.words_match():
        raise InputError(f"{expected} Found one that does not load: {MISMATCH}")
    if backbone is not None and not model.backbone:
        raise InputError(f"Expected no backbone for {path}, which was trained without one.")
    return model
