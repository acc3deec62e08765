"""The `.keras` file of a model in closed form, written and read without loading Keras.

The file is laid out as Keras does it, so `load` opens it as a `LabeledVAE` or an `ImageVAE`. It has
the weights of the layers that hold the closed form, and none for the DGDN.
"""

import zipfile
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from dgdn_runtime.preprocessing import Preprocessing
from keras_dgdn import keras_archive, migrating
from keras_dgdn.features.patches import PatchBackbone
from keras_dgdn.learning.closed_form import Assets, ClosedForm, LinearWeights, Standard
from keras_dgdn.learning.density import Density, Gaussian, Mixture, widths
from keras_dgdn.learning.linear_code import LinearCode
from keras_dgdn.solved.model import SolvedModel

# Where Keras keeps the variables of each of those layers, under their numbers.
_DENSITY, _HEAD, _READOUT = "density/vars", "head/vars", "layers/readout/vars"
_NOVELTY, _PIXELS = "layers/novelty_scale/vars", "layers/pixel_scale/vars"
_SIGNS = 4


def _weights(model: SolvedModel) -> dict[str, np.ndarray]:
    form, scale = model.form, model.scale
    centre, factor = np.full(_SIGNS, form.standard.centre), np.eye(_SIGNS) * form.standard.factor
    means, surprise = form.density
    whitening = surprise.whitening if isinstance(surprise, Gaussian) else np.eye(means.shape[1])
    layers: dict[str, Any] = {
        _DENSITY: (means, whitening),
        _NOVELTY: (centre, factor, model.novelty_threshold, 1),
        _PIXELS: (scale.low, scale.high, scale.full_scale or 0, 1),
    }
    layers |= {_READOUT: form.linear, _HEAD: [form.temperature]} if form.linear else {}
    found = {
        f"{name}/{n}": np.asarray(a, "float32")
        for name, own in layers.items()
        for n, a in enumerate(own)
    }
    found[f"{_PIXELS}/reading"] = np.append(scale.reader, scale.ranges)
    if scale.region:
        found[f"{_PIXELS}/region"] = np.frombuffer(scale.region.encode(), "uint8")
    return found


def write(model: SolvedModel, path: Any) -> None:
    """Write a model's file, atomically."""

    def save_assets(folder: Path) -> None:
        model.decider.save(folder)
        model.backbone.save_assets(folder)
        code, surprise = model.form.code, model.form.density.surprise
        assert isinstance(code, LinearCode)
        mixture = surprise if isinstance(surprise, Mixture) else None
        Assets(model.form.typical, code, mixture).save(folder)

    module, name = ("labeled_vae", "LabeledVAE") if model.form.linear else ("image_vae", "ImageVAE")
    config = model.config | {"format_version": migrating.MODEL_VERSION, "has_network": False}
    keras_archive.write(path, module, name, config, _weights(model), save_assets)


def _arrays(file: h5py.File, layer: str, *shapes: tuple[int, ...]) -> list[Any]:
    """A layer's variables, if they have these shapes and lie in the file itself."""
    found = [file[f"{layer}/{number}"] for number in range(len(shapes))]
    if [(a.shape, a.external, a.is_virtual) for a in found] != [(s, None, False) for s in shapes]:
        raise ValueError(f"The weights in {layer} do not fit the model.")
    return [np.float32(each[()]) for each in found]


def _model(config: dict[str, Any], file: h5py.File, assets: Assets) -> SolvedModel:
    shape, classes = tuple(config["image_shape"]), len(names := config.get("classes", ()))
    typical, code, mixture = assets
    assert code
    backbone = PatchBackbone.from_config(config["backbone"], shape)
    rows, columns, channels = backbone.patch_shape
    means, whitening = _arrays(file, _DENSITY, (rows * columns, channels), (channels, channels))
    density = Density(means, mixture or Gaussian(whitening))
    centre, factors, threshold = _arrays(file, _NOVELTY, (_SIGNS,), (_SIGNS, _SIGNS), ())
    head: list[Any] = []
    if classes:
        shapes = (sum(widths(backbone)), classes), (classes,), (channels, classes)
        head = [LinearWeights(*_arrays(file, _READOUT, *shapes)), *_arrays(file, _HEAD, ())]
        head += [names.index(normal)] if (normal := config["normal_class"]) else []
    standard = Standard(centre[-1], factors[-1, -1])
    form = ClosedForm((rows, columns), density, code, standard, typical, *head)
    low, high, full_scale = map(float, _arrays(file, _PIXELS, (), (), ()))
    reader, *ends = file[f"{_PIXELS}/reading"][: 1 + 2 * shape[2]].tolist()
    ranges = tuple(zip(ends[::2], ends[1::2], strict=True))
    region = bytes(file[_PIXELS].get("region", np.zeros(0, "uint8"))[:]).decode()
    scale = Preprocessing(shape, low, high, full_scale or None, ranges, int(reader), region)
    model = SolvedModel(config, backbone, scale, form)
    model.novelty_threshold = float(threshold)
    return model


def read(path: str) -> SolvedModel | None:
    """Open a file whose whole model is in closed form. For any other, the result is None.

    That includes a damaged file, of which `load` then says what is wrong.
    """
    config = migrating.model_config(keras_archive.read_config(path)[2])
    if not (config.get("backbone") and config.get("recipe", {}).get("patches")):
        return None
    with keras_archive.assets_of(path) as assets, zipfile.ZipFile(path) as archive:
        if (parts := Assets.load(assets)).code is not None:
            with archive.open(keras_archive.WEIGHTS) as weights, h5py.File(weights) as file:
                model = _model(config, file, parts)
            model.backbone.load_assets(assets)
            model.decider.load(assets, len(model.metadata().class_names))
            return model
    return None
