"""The Keras face of a model in closed form, which keeps that model's arrays among its weights.

A classifier or a model of images alone on a backbone is solved by `judging.solving`. Its DGDN is
trained only if `fit` is given a length, and then only gives the code.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_dgdn.data.images import Grouping, Track, is_labeled, untracked
from keras_dgdn.features.patches import PatchBackbone
from keras_dgdn.generative.novelty import NoveltyScale
from keras_dgdn.judging import calibration, solving
from keras_dgdn.layers.replicas import Tensor
from keras_dgdn.learning import describing, linear_code
from keras_dgdn.learning.closed_form import Assets, ClosedForm, LinearWeights, Standard
from keras_dgdn.learning.density import Density, Gaussian, Mixture, widths
from keras_dgdn.learning.linear_code import LinearCode
from keras_dgdn.learning.typical import Typical
from keras_dgdn.models.features import Features
from keras_dgdn.models.label_head import LabelHead
from keras_dgdn.models.modelled import spaced
from keras_dgdn.targets import roles
from keras_dgdn.tracing import numpy_ops


class _Arrays(keras.layers.Layer):
    """Weights that no gradient changes, each with its shape and its first value."""

    def __init__(self, name: str, **arrays: tuple[tuple[int, ...], str]) -> None:
        super().__init__(dtype="float32", name=name)
        for key, (shape, start) in arrays.items():
            self.add_weight(shape, start, trainable=False, name=key)
        self.built = True


class PatchDensity(_Arrays):
    """Holds the means of a `Density`, and the `Gaussian` of a model that has no mixture."""

    def __init__(self, backbone: PatchBackbone) -> None:
        rows, columns, channels = backbone.patch_shape
        means, whitening = (rows * columns, channels), (channels, channels)
        super().__init__("density", means=(means, "zeros"), whitening=(whitening, "identity"))


class Readout(_Arrays):
    """Holds a classifier's `LinearWeights`."""

    def __init__(self, backbone: PatchBackbone, classes: int) -> None:
        shapes = (sum(widths(backbone)), classes), (classes,), (backbone.channels, classes)
        named = zip(LinearWeights._fields, shapes, strict=True)
        super().__init__("readout", **{name: (shape, "zeros") for name, shape in named})


class Patches(Features):
    """What such a model models. An image's input is its description by the patches' density.

    Attributes:
        described: The last training images, until the model has been solved on them.
        mixture: That of the density. Its size follows the data, so it is not among the weights.
        class_names: The model's classes, which say whether the density is that of good images.
    """

    backbone: PatchBackbone
    density: PatchDensity
    backbone_kind = PatchBackbone
    # The classifier is solved in one go, so it needs all of a dataset that fits in memory.
    peeked_values = 2**30
    described: describing.Described | None = None
    mixture: Mixture | None = None
    class_names: Sequence[str] = ()

    def as_density(self, value: Callable[[Tensor], Any] = ops.convert_to_numpy) -> Density:
        """Give the density, with this function of each of its weights."""
        means, whitening = map(value, self.density.weights)
        return Density(means, self.mixture or Gaussian(whitening))

    def _lay_out(self) -> None:
        self.density, self._part = PatchDensity(self.backbone), linear_code.modelled(self.backbone)
        self.shape = (1, 1, self._part.stop - self._part.start)

    def keep(self, images: Any, track: Track = untracked) -> np.ndarray:
        return self.inputs(images, keep=True)

    def inputs(self, images: Any, keep: bool = False) -> np.ndarray:
        features = self.cache().on_demand(self.checked_lazily(images), keep=keep)
        return describing.descriptions(self.as_density(), features)

    def training_inputs(
        self, images: Any, track: Track = untracked, grouping: Grouping | None = None, y: Any = None
    ) -> np.ndarray:
        """Fit the density to these images, and describe them all."""
        images = self.checked_for_training(images)
        known = roles.of_images(len(images), self.class_names, y)
        self.described = found = describing.fit(self.cache(), images, grouping, track, known)
        assert isinstance(found.density.surprise, Mixture)
        self.density.weights[0].assign(found.density.means)
        self.mixture = found.density.surprise
        if not self.feature_scale.fitted.numpy():
            self.feature_scale.fit(self._map(found.descriptions[spaced(len(images))]))
        return found.descriptions

    def _of_pixels(self, images: Tensor) -> Tensor:
        return self.as_density(lambda each: each).describe(ops, super()._of_pixels(images))

    def _map(self, inputs: Tensor) -> Tensor:
        return ops.reshape(inputs[:, self._part], (-1, *self.shape))


@dataclasses.dataclass
class SolvedParts:
    """Moves a `ClosedForm` into a model's layers and out of them.

    Attributes:
        code: The code in closed form. It is None where the DGDN gives the code.
        solution: What the last `solve` found.
        good: The number of the class that the density is of, in a classifier that has one.
    """

    patches: Patches
    scale: NoveltyScale
    head: LabelHead | None
    readout: Readout | None = None
    typical: Typical | None = None
    code: LinearCode | None = None
    solution: solving.Solution | None = None
    good: int | None = None

    @property
    def assets(self) -> Assets:
        """The parts that are not among the model's weights."""
        return Assets(self.typical, self.code, self.patches.mixture)

    def take(self, assets: Assets, normal_class: str | None) -> None:
        """Take such parts, and the name of the class that the density is of."""
        self.typical, self.code, self.patches.mixture = assets
        names = self.patches.class_names
        self.good = names.index(normal_class) if normal_class in names else None

    def solve(self, y: np.ndarray | None, weights: np.ndarray | None, stepping: bool) -> None:
        """Solve the model on the last training inputs. With `stepping`, the DGDN gives the code."""
        patches, described = self.patches, self.patches.described
        assert described
        effort = bool(patches.recipe.neighbours), patches.recipe.rare_share
        labels = (y, patches.class_names, weights, *effort) if self.head else ()
        self.solution = solving.solve(
            patches.backbone, described, patches.recipe.code_size, *labels
        )
        form, patches.described = self.solution.form, None
        assert isinstance(form.code, LinearCode)
        self.typical, self.code = form.typical, None if stepping else form.code
        self.good = form.good
        self.scale.set_single(form.standard)
        if self.head and self.readout and form.linear:
            self.readout.set_weights(list(form.linear))
            self.head.temperature.assign(1)

    def _form(self, value: Callable[[Tensor], Any], code: Any) -> ClosedForm:
        return ClosedForm(
            self.patches.backbone.patch_shape[:2],
            self.patches.as_density(value),
            self.code or code,
            Standard(*map(value, self.scale.single)),
            self.typical,
            self.readout and LinearWeights(*map(value, self.readout.weights)),
            value(self.head.temperature) if self.head else 1.0,
            self.good,
        )

    def in_keras(self, encode: Callable[[Tensor], Tensor]) -> ClosedForm:
        """Give the model for `keras.ops`. `encode` gives the DGDN's codes for descriptions."""
        return self._form(lambda each: each, lambda _, descriptions: encode(descriptions))

    def in_numpy(self) -> ClosedForm:
        """Give the model for arrays. It has no code where the DGDN gives that."""
        return self._form(ops.convert_to_numpy, None)

    def scores(self, descriptions: np.ndarray, y: np.ndarray | None = None) -> dict[str, float]:
        """Give the `loss` for these inputs, and for a classifier the `accuracy`, as `fit` logs."""
        form = self.in_numpy()
        if y is None or not form.linear:
            assert self.code
            return {"loss": -float(self.code.log_likelihood(descriptions).mean())}
        if not (rows := is_labeled(y)).any():
            return {}
        logits, y = form.logits(numpy_ops, descriptions[rows]) / form.temperature, y[rows]
        right = logits.argmax(axis=1) == y if y.ndim == 1 else ((logits >= 0) == y)[y >= 0]
        return {"loss": calibration.cost(logits, y)[0] / len(y), "accuracy": float(right.mean())}
