"""The model of images and labels: section 3.1."""

import collections
import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from dgdn_runtime import InputError
from dgdn_runtime.metadata import Metadata
from keras_dgdn.data.images import MAX_CLASSES, UNLABELED, ImageSet, Split
from keras_dgdn.data.names import key
from keras_dgdn.layers.replicas import Tensor
from keras_dgdn.models.image_vae import ImageVAE
from keras_dgdn.models.label_head import LabelHead
from keras_dgdn.training import datasets
from keras_dgdn.training.calibration import fit_temperature
from keras_dgdn.training.labels import check_labels, require_some
from keras_dgdn.training.spreading import spread_labels
from keras_dgdn.training.transductive import fit_transductive

_CALIBRATION_BATCHES = 200


def _class_names(classes: Any) -> list[str]:
    if isinstance(classes, numbers.Integral):
        classes = range(min(int(classes), MAX_CLASSES + 1))
    listed = isinstance(classes, Iterable) and not isinstance(classes, str | set)
    names = [str(name) for name in classes] if listed else []
    if len(names) < 2:
        raise InputError(
            f"Expected `classes` to be a number of classes or a list of names, two or more. "
            f"Found: {names if listed else classes!r}."
        )
    if len(names) > MAX_CLASSES:
        raise InputError(f"Expected at most {MAX_CLASSES:,} classes. Found more.")
    name, count = collections.Counter(names).most_common(1)[0]
    if count > 1:
        raise InputError(f"Expected distinct class names. Found {name!r} {count} times.")
    return names


@keras.saving.register_keras_serializable(package="keras_dgdn")
class LabeledVAE(ImageVAE):
    """A DGDN that also classifies. `fit(x, y)` takes -1 in `y` for an image without a label.

    `predict` gives (n, classes) probabilities. The model offers all that `ImageVAE` does.

    Args:
        image_shape: (height, width, channels).
        classes: The number of classes, or their names.
        head: `"svm"` for the paper's Bayesian SVM, or `"softmax"`.
        **kwargs: `recipe`, `architecture`, `augment`, `backbone` and `seed`, as for `ImageVAE`.
            Without `augment`, the default recipe uses `"upright"` and the paper's uses none.

    >>> model = LabeledVAE((12, 12, 1), ["cat", "dog"])
    >>> model.predict(np.zeros((3, 12, 12, 1), "uint8"), verbose=0).shape
    (3, 2)
    """

    def __init__(
        self,
        image_shape: Sequence[int],
        classes: int | Sequence[str],
        *,
        head: str = "svm",
        **kwargs: Any,
    ) -> None:
        if head not in ("svm", "softmax"):
            raise InputError(f"Expected `head` to be 'svm' or 'softmax'. Found: {head!r}.")
        # Keras refuses attributes before its own constructor, which builds the head, has run.
        self.__dict__.update(_class_names=tuple(_class_names(classes)), _head_kind=head)
        super().__init__(image_shape, **kwargs)

    @property
    def class_names(self) -> list[str]:
        """The classes, in the order of the probabilities."""
        return list(self._class_names)

    def _make_head(self) -> LabelHead:
        size, classes = self.decoder.code_size, len(self._class_names)
        return LabelHead(
            self._head_kind, size, classes, self.recipe.gamma, self._seed(2), name="head"
        )

    def _outputs(self, images: Tensor, draws: int, calibrated: bool = True) -> dict[str, Tensor]:
        mean, drawn = self._codes(images, draws)
        # Decision values are linear in the code, so this is their mean over the draws.
        return {"code": mean, "probabilities": self.head.probabilities(drawn, calibrated)}

    def _metadata(self) -> Metadata:
        return Metadata(self.pixel_scale.get(), self._class_names)

    def call(self, inputs: Tensor, training: bool | None = False) -> Tensor:
        with self._as_teacher(inputs, training):
            outputs = self._outputs(inputs, 0 if training else self.recipe.draws, not training)
        return outputs["probabilities"]

    def compute_output_shape(self, input_shape: Sequence[Any]) -> tuple[Any, ...]:
        return (input_shape[0], self.head.classes)

    def _check_labels(self, labels: Any, images: int) -> np.ndarray:
        return check_labels(labels, images, self.head.classes)

    def _labels_of(self, data: ImageSet, split: Split) -> np.ndarray:
        if split.captions is not None:
            raise InputError("Expected images with labels. Found captions: use a CaptioningVAE.")
        names = data.class_names
        places = {name: number for number, name in enumerate(self._class_names)}
        if unknown := [name for name in names if name not in places]:
            raise InputError(
                f"Expected labels among the model's classes, {self.class_names[:20]}. Found: "
                f"{unknown[0]!r}. Build the model with the images' `class_names`."
            )
        return np.array([*(places[name] for name in names), UNLABELED])[split.y]

    def _spread(self, features: Any, y: Any, known: np.ndarray) -> tuple[Any, np.ndarray]:
        y = spread_labels(features, self.backbone.channels, y, self.recipe.neighbours)
        return y, y != UNLABELED

    @classmethod
    def from_model(
        cls, earlier: ImageVAE, classes: int | Sequence[str], **kwargs: Any
    ) -> "LabeledVAE":
        """A new model that starts from the weights of a trained one, which is left as it is.

        It has the earlier model's shape, pixel scale, backbone, network and recipe. A class of the
        same name keeps its classifier, and any other class gets a new one.

        Args:
            earlier: Any of the three kinds of model.
            classes: The number of classes, or their names.
            **kwargs: `head`, `augment` and `seed`, where they are to differ.
        """
        if isinstance(earlier, LabeledVAE):
            kwargs = {"head": earlier.head.kind, "augment": earlier.augment} | kwargs
        network: dict[str, Any] = {"recipe": earlier.recipe, "architecture": earlier.architecture}
        model = cls(earlier.image_shape, classes, backbone=earlier.backbone, **network, **kwargs)
        model._copy_from(earlier, "encoder", "decoder")
        if isinstance(earlier, LabeledVAE) and earlier.head.kind == model.head.kind:
            places = {key(name): number for number, name in enumerate(earlier.class_names)}
            weights, known = model.head.linear.get_weights(), earlier.head.linear.get_weights()
            for number, name in enumerate(model.class_names):
                for new, old in zip(weights, known, strict=True) if key(name) in places else ():
                    new[..., number] = old[..., places[key(name)]]
            model.head.linear.set_weights(weights)
        return model

    def calibrate(self, x: Any, y: Any) -> None:
        """Scale the probabilities to be as sure as they are right, on held-out labeled images.

        `fit` does this with its validation data. No prediction changes its class.
        """
        x = self._inputs(x)
        y = self._check_labels(y, len(x))
        require_some(y)

        def logits(images: Tensor) -> Tensor:
            return self.head.logits(self.head(self._codes(images, self.recipe.draws)[1]))

        known = y != UNLABELED
        self.head.temperature.assign(fit_temperature(self._in_batches(logits, x[known]), y[known]))

    def fit_transductive(self, x: Any, y: Any) -> None:
        """Fit the head alone, as a transductive SVM on the codes: section 5.2's route with ξ = 0.

        The model is usually `from_model` of a trained `ImageVAE`. The unlabeled images, whose `y`
        is -1, push the boundaries into the gaps between codes. Their classes are taken to be about
        as common as among the labels.
        """
        if not self.head.is_svm:
            raise InputError("Expected a model with head='svm'. Found: 'softmax'.")
        x = self._inputs(x, keep=True)
        y = self._check_labels(y, len(x))
        require_some(y)
        if UNLABELED not in y:
            raise InputError("Expected unlabeled images too, with -1 in `y`. Found none.")
        self.head.linear.set_weights(fit_transductive(self.encode(x), y, self.head.classes))
        self.head.temperature.assign(1)
        self._summarize(x, y)

    def _summarized_rows(self, count: int, y: Any) -> np.ndarray:
        """Every class that has a label is among them."""
        return np.union1d(super()._summarized_rows(count, y), np.unique(y, return_index=True)[1])

    def _classes_of(self, codes: np.ndarray, y: Any) -> np.ndarray:
        return np.where(y == UNLABELED, self._in_batches(self.head, codes).argmax(axis=1), y)

    def _class_numbers(self, label: Any, count: int) -> np.ndarray:
        if label is None:
            return super()._class_numbers(label, count)
        self._require_summary("sample(label=…)")
        places: dict[Any, int] = {name: n for n, name in enumerate(self._class_names)}
        places |= {n: n for n in places.values()}
        wanted = np.array(label, object).tolist() if np.ndim(label) == 1 else [label] * count
        if len(wanted) != count or np.ndim(label) > 1:
            raise InputError(f"Expected one `label`, or one for each of the {count} samples.")
        seen = self.mixture.seen()
        for each in wanted:
            if not (
                isinstance(each, str | numbers.Integral) and each in places and seen[places[each]]
            ):
                raise InputError(
                    "Expected `label` to be the name or number of a class that has training "
                    f"images, among {self.class_names[:20]}. Found: {each!r}."
                )
        return np.array([places[each] for each in wanted])

    def _after_training(self, held_out: Any) -> None:
        self.head.temperature.assign(1)  # An earlier one belongs to the earlier weights.
        if datasets.is_dataset(held_out):
            batches = datasets.peek(held_out, _CALIBRATION_BATCHES)
            held_out = [np.concatenate(part) for part in zip(*batches, strict=True)]
        if held_out is not None and (held_out[1] != UNLABELED).any():
            self.calibrate(*held_out)

    def compute_loss(
        self,
        x: Tensor = None,
        y: Tensor = None,
        y_pred: Tensor = None,
        sample_weight: Tensor = None,
        training: bool = True,
    ) -> Tensor:
        labels = ops.cast(ops.reshape(y, (-1,)), "int32")
        # A dataset's batches are not all checked beforehand. This stops the run at a bad label.
        wrong = ops.any(ops.logical_or(labels < UNLABELED, labels >= self.head.classes))
        return self._loss(x, labels, y_pred, training) + ops.where(wrong, np.float32("nan"), 0.0)

    def compute_metrics(
        self, x: Tensor, y: Tensor, y_pred: Tensor, sample_weight: Tensor = None
    ) -> dict[str, Tensor]:
        labels = ops.cast(ops.reshape(y, (-1,)), "int32")
        labeled = ops.cast(labels != UNLABELED, "float32")
        return super().compute_metrics(x, ops.maximum(labels, 0), y_pred, labeled)

    def predict(
        self, x: Any, *args: Any, draws: int | None = None, method: str = "encoder", **kwargs: Any
    ) -> np.ndarray:
        """Each class's probability for each image. Other arguments are as in Keras.

        Args:
            x: Raw pixels, or a dataset of them.
            draws: For an array: average the decision values over this many fixed draws from the
                encoder, or make one pass without noise with 0. By default, as the recipe says.
            method: For an array: how the code is inferred, as in `encode`.
        """
        if method != "encoder":
            codes = self.encode(x, draws=draws, method=method)
            return self._in_batches(lambda batch: self.head.probabilities(batch, True), codes)
        if self._draws(draws) == self.recipe.draws:
            return super().predict(x, *args, **kwargs)
        count = self._draws(draws)
        return self._in_batches(lambda b: self._outputs(b, count)["probabilities"], self._inputs(x))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"classes": self.class_names, "head": self._head_kind}
