"""The model of images and labels: section 3.1."""

import collections
import dataclasses
import numbers
from collections.abc import Iterable, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from dgdn_runtime import InputError
from dgdn_runtime.metadata import Metadata
from dgdn_runtime.rule import Rule
from keras_dgdn.checks import check_shape
from keras_dgdn.data.images import MAX_CLASSES, UNLABELED, is_labeled, sample
from keras_dgdn.data.names import key
from keras_dgdn.judging import calibration
from keras_dgdn.judging.held_out import VALIDATION, HeldOut
from keras_dgdn.layers.replicas import Tensor
from keras_dgdn.learning.closed_form import LinearWeights, explained
from keras_dgdn.learning.guarding import guarded
from keras_dgdn.learning.transductive import fit_transductive
from keras_dgdn.learning.weights import class_balance
from keras_dgdn.models import architectures, heat, transfer
from keras_dgdn.models.feeding import Feed
from keras_dgdn.models.image_model import Answer
from keras_dgdn.models.image_vae import ImageVAE
from keras_dgdn.models.label_head import LabelHead
from keras_dgdn.models.places import PlaceClassifier
from keras_dgdn.models.solved import Readout
from keras_dgdn.models.summary import SUMMARIZED
from keras_dgdn.models.tag_head import TagHead
from keras_dgdn.models.targets import Labels, TagRows
from keras_dgdn.training import datasets
from keras_dgdn.training.labels import require_some
from keras_dgdn.training.recipes import UNDISTORTED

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
        multi_label: Whether several classes may apply to an image. `y` then has a row for each
            image, with 1, 0 or -1 for unknown, and the probabilities need not add up to one.
        **kwargs: `recipe`, `architecture`, `augment`, `backbone` and `seed`, as for `ImageVAE`.
            Without `augment`, the default recipe uses `"upright"` and the paper's uses none.

    >>> model = LabeledVAE((12, 12, 1), ["cat", "dog"])
    >>> model.predict(np.zeros((3, 12, 12, 1), "uint8"), verbose=0).shape
    (3, 2)
    """

    targets: Labels
    _balanced = True  # Whether the recipe chose the weights of the last `fit`.

    def __init__(
        self,
        image_shape: Sequence[int],
        classes: int | Sequence[str],
        *,
        head: str = "svm",
        multi_label: bool = False,
        **kwargs: Any,
    ) -> None:
        if head not in ("svm", "softmax"):
            raise InputError(f"Expected `head` to be 'svm' or 'softmax'. Found: {head!r}.")
        targets = (TagRows if multi_label else Labels)(_class_names(classes), head)
        super().__init__(image_shape, targets=targets, **kwargs)
        self.readout: Any = None
        if solved := self.solved:
            self.readout = solved.readout = Readout(solved.patches.backbone, self.head.classes)
        self.places: Any = None
        if self.recipe.places and not (self.backbone or multi_label):
            self.places = PlaceClassifier(self.image_shape[2], self.head.classes, name="places")

    @property
    def class_names(self) -> list[str]:
        """The classes, in the order of the probabilities."""
        return list(self.targets.class_names)

    def _make_head(self) -> LabelHead:
        size, classes = self.decoder.code_size, len(self.targets.class_names)
        return (TagHead if self.targets.are_tags else LabelHead)(
            self.targets.head, size, classes, self.recipe.gamma, self._seed(2), name="head"
        )

    def _logits(self, inputs: Tensor, code: Tensor, by_place: bool = True) -> Tensor:
        """The logits before calibration. They are linear in the code, which may be a mean."""
        if self.readout:
            logits = LinearWeights(*self.readout.weights).logits(ops, inputs)
            return guarded(ops, logits, inputs[:, -1:], self.solved.good if self.solved else None)
        logits = self.head.logits(self.head(code))
        if self.places and by_place:
            return self.places(self.modelled.to_unit(inputs), logits)
        return logits

    def _outputs(
        self, inputs: Tensor, draws: int, calibrated: bool = True, by_place: bool = True
    ) -> dict[str, Tensor]:
        mean, drawn = self._codes(inputs, draws)
        logits = self._logits(inputs, drawn, by_place)
        logits = logits / self.head.temperature if calibrated else logits
        return {"code": mean, "probabilities": self.head.activate(logits)}

    def _answering_by_network(self, draws: int, novelty: bool) -> Answer:
        by_place = bool(self.places and self.places.counts)

        def answer(inputs: Tensor) -> dict[str, Tensor]:
            found = self._outputs(inputs, draws, by_place=by_place)
            if heat.has_heat(self.encoder):
                chosen = explained(ops, found["probabilities"], self.decider.rule or Rule())
                code = ops.matmul(chosen, ops.transpose(self.head.linear.kernel))
                maps, scale = self.modelled.for_encoder(inputs)
                found["heat"] = heat.class_heat(self.encoder, maps, scale, code)
                if by_place:
                    unit, decisions = self.modelled.to_unit(inputs), self.head(found["code"])
                    network = self.head.logits(decisions), found["heat"]
                    found["heat"] = self.places.heat(unit, chosen, *network)
            return found

        return self._with_novelty(answer, novelty, heat=False)

    def metadata(self) -> Metadata:
        scale, names = self.pixel_scale.get(), self.targets.class_names
        return self.decider.stating(Metadata(scale, names, normal_class=self.normal_class))

    def _targets_of(self, inputs: Tensor) -> Tensor:
        return self._outputs(inputs, 0, calibrated=False, by_place=False)["probabilities"]

    def _answers_of(self, inputs: Tensor, draws: int) -> Tensor:
        return self._outputs(inputs, draws)["probabilities"]

    def compute_output_shape(self, input_shape: Sequence[Any]) -> tuple[Any, ...]:
        return (input_shape[0], self.head.classes)

    @classmethod
    def from_model(
        cls,
        earlier: ImageVAE,
        classes: int | Sequence[str],
        *,
        image_shape: Sequence[int] | None = None,
        **kwargs: Any,
    ) -> "LabeledVAE":
        """A new model that starts from the weights of a trained one, which is left as it is.

        It has the earlier model's shape, pixel scale, backbone, network and recipe. A class of the
        same name keeps its classifier, and any other class gets a new one. From the preset
        `photos` it takes only the filters, so it may have any shape and pixel scale.

        Args:
            earlier: Any of the three kinds of model.
            classes: The number of classes, or their names.
            image_shape: The new model's, if it is to differ from that of `photos`.
            **kwargs: `head`, `multi_label`, `augment` and `seed`, where they are to differ.
        """
        shape = earlier.image_shape if image_shape is None else check_shape(image_shape)
        if architectures.is_general(earlier):
            model = cls(shape, classes, architecture=architectures.general(shape), **kwargs)
            transfer.copy_network(earlier, model)
            return model
        if shape != earlier.image_shape:
            raise InputError(
                f"Expected the earlier model's `image_shape`, {earlier.image_shape}. Found: "
                f"{shape}. The preset `photos` suits any shape."
            )
        changes = UNDISTORTED if kwargs.get("augment") == "none" else {}
        recipe = dataclasses.replace(earlier.recipe, **changes)
        if isinstance(earlier, LabeledVAE):
            kwargs = {"head": earlier.head.kind, "augment": earlier.augment} | kwargs
        if earlier.backbone and not earlier.solved:  # Its coarse map is of no use to a classifier.
            model = cls(shape, classes, backbone=earlier.backbone, **kwargs)
            model.pixel_scale.copy_from(earlier.pixel_scale)
            return model
        network: dict[str, Any] = {"recipe": recipe, "architecture": earlier.architecture}
        model = cls(earlier.image_shape, classes, backbone=earlier.backbone, **network | kwargs)
        model.copy_from(earlier, "encoder", "decoder")
        if model.places and getattr(earlier, "places", None):
            model.places.take_factors(earlier.places)
        model.decider.marks = earlier.decider.marks * bool(earlier.head)
        if isinstance(earlier, LabeledVAE) and earlier.head.kind == model.head.kind:
            places = {key(name): number for number, name in enumerate(earlier.class_names)}
            pairs = [(model.head.linear, earlier.head.linear), (model.readout, earlier.readout)]
            for layer, known in pairs if model.readout else pairs[:1]:
                weights = layer.get_weights()
                for number, name in enumerate(model.class_names):
                    for new, old in zip(weights, known.get_weights(), strict=True):
                        if key(name) in places:
                            new[..., number] = old[..., places[key(name)]]
                layer.set_weights(weights)
        return model

    @property
    def temperature(self) -> float:
        """What calibration divides the logits by."""
        return float(self.head.temperature.numpy())

    def _own_callbacks(self, feed: Feed) -> list[keras.callbacks.Callback]:
        def of_network(inputs: Tensor) -> Tensor:
            return self._logits(inputs, self._codes(inputs, self.recipe.draws)[1], by_place=False)

        return self.places.learn(self.modelled, feed, of_network) if self.places else []

    def _logits_of(self, inputs: Any) -> np.ndarray:
        def of_batch(batch: Tensor) -> Tensor:
            return self._logits(batch, self._codes(batch, self.recipe.draws)[1])

        return self.modelled.in_batches(of_batch, inputs)

    def logits(self, x: Any) -> np.ndarray:
        """Give the classes' logits before calibration."""
        return self._logits_of(self.modelled.inputs(x))

    def calibrate(self, x: Any, y: Any) -> None:
        """Scale the probabilities to be as sure as they are right, on held-out labeled images.

        `fit` does this with its validation data. Unless a class is rare, the most likely class
        stays the same. Earlier promises are dropped, and `set_thresholds` makes new ones.
        """
        inputs = self.modelled.inputs(x)
        self._calibrate(inputs, self.targets.check(y, len(inputs)))

    def _calibrate(self, inputs: Any, y: np.ndarray) -> None:
        require_some(y)
        rows = np.flatnonzero(is_labeled(y))
        self.calibrate_on(HeldOut(self._logits_of(inputs[rows]), y[rows], rows, rows, VALIDATION))

    def calibrate_on(self, held_out: HeldOut) -> None:
        """Do as `calibrate` does, from answers whose `probabilities` are still such `logits`."""
        balance = tuple[float, ...]()
        if self._balanced and not (self.solved or self.targets.are_tags):
            balance = class_balance(held_out.y, self.head.classes, self.recipe.rare_share)
        if balance:  # Training drew the rare classes more often, so the logits overstate them.
            shift = calibration.fit_shift(held_out, balance)
            self.head.shift(shift)
            held_out = dataclasses.replace(held_out, probabilities=held_out.probabilities + shift)
        self.head.temperature.assign(calibration.fit_temperature(held_out))
        self.decider.keep(calibration.tempered(held_out, self.temperature), balance)

    def fit_transductive(self, x: Any, y: Any) -> None:
        """Fit the head alone, as a transductive SVM on the codes: section 5.2's route with ξ = 0.

        The model is usually `from_model` of a trained `ImageVAE`. The unlabeled images, whose `y`
        is -1, push the boundaries into the gaps between codes. Their classes are taken to be about
        as common as among the labels. On a backbone's patches, this solves the classifier just as
        a `fit` without a length does.
        """
        if not self.head.is_svm:
            raise InputError("Expected a model with head='svm'. Found: 'softmax'.")
        y = self.targets.check(y, len(x))
        require_some(y)
        if UNLABELED not in y:
            raise InputError("Expected unlabeled images too, with -1 in `y`. Found none.")
        if self.solved:
            inputs = self.modelled.training_inputs(x, y=y)
            self.solved.solve(y, None, stepping=False)
            self._forget_traces()
        elif self.targets.are_tags:
            raise InputError("Expected a backbone for `fit_transductive` with `multi_label`.")
        else:
            inputs = self.modelled.inputs(x, keep=True)
            self.head.linear.set_weights(fit_transductive(self.encode(x), y, self.head.classes))
        self._summarize_by_class(inputs, y, None, None)

    def _summarize_by_class(self, inputs: Any, y: Any, feed: Feed | None, held_out: Any) -> None:
        """Every class that has a label is among the images that are summarized."""
        y = np.where(y.max(axis=1) == 1, y.argmax(axis=1), UNLABELED) if y.ndim == 2 else y
        rows = np.union1d(sample(np.arange(len(y)), SUMMARIZED), np.unique(y, return_index=True)[1])
        self._summarize(inputs, rows, y, feed, held_out)
        self.head.temperature.assign(1)  # An earlier one belongs to the earlier weights.
        self.decider.keep(self.decider.held_out)

    def _class_numbers(self, label: Any, count: int) -> np.ndarray:
        if label is None:
            return super()._class_numbers(label, count)
        self._require_summary("sample(label=…)")
        places: dict[Any, int] = {name: n for n, name in enumerate(self.targets.class_names)}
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

    def after_training(self, feed: Feed, held_out: Any) -> None:
        self._balanced = feed.balanced
        self._summarize_by_class(feed.inputs, feed.y, feed, held_out)
        if datasets.is_dataset(held_out):
            batches = datasets.peek(held_out, _CALIBRATION_BATCHES)
            x, y = (np.concatenate([each[part] for each in batches]) for part in (0, 1))
            held_out = self.modelled.inputs(x), self.targets.check(y, len(x))
        if held_out is not None and (held_out[1] != UNLABELED).any():
            self._calibrate(*held_out)

    def compute_loss(
        self,
        x: Tensor = None,
        y: Tensor = None,
        y_pred: Tensor = None,
        sample_weight: Tensor = None,
        training: bool = True,
    ) -> Tensor:
        labels, wrong = self.head.as_labels(y)
        # A dataset's batches are not all checked beforehand. This stops the run at a bad label.
        loss = self._loss(x, labels, y_pred, training, sample_weight)
        return loss + ops.where(wrong, np.float32("nan"), 0.0)

    def compute_metrics(
        self, x: Tensor, y: Tensor, y_pred: Tensor, sample_weight: Tensor = None
    ) -> dict[str, Tensor]:
        labels = self.head.as_labels(y)[0]
        labeled = ops.cast(
            ops.all(ops.reshape(labels, (ops.shape(y_pred)[0], -1)) >= 0, 1), "float32"
        )
        return super().compute_metrics(x, ops.maximum(labels, 0), y_pred, labeled)

    def predict(
        self, x: Any, *args: Any, draws: int | None = None, method: str | None = None, **kwargs: Any
    ) -> np.ndarray:
        """Each class's probability for each image. Other arguments are as in Keras.

        Args:
            x: Raw pixels, or a dataset of them.
            draws: For an array: average the decision values over this many fixed draws from the
                encoder, or make one pass without noise with 0. By default, as the recipe says.
            method: For an array: how the code is inferred, as in `encode`.
        """
        if (self.method if method is None else method) != "encoder":
            codes = self.encode(x, draws=draws, method=method)
            return self.modelled.in_batches(
                lambda batch: self.head.probabilities(batch, True), codes
            )
        self._require_encoder()
        if self._draws(draws) == self.recipe.draws:
            return super().predict(x, *args, **kwargs)
        count = self._draws(draws)
        return self.modelled.in_batches(
            lambda b: self._outputs(b, count)["probabilities"], self.modelled.inputs(x)
        )

    def get_config(self) -> dict[str, Any]:
        own = {"classes": self.class_names, "head": self.targets.head}
        return super().get_config() | own | {"multi_label": self.targets.are_tags}
