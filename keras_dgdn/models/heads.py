"""The Keras faces of the models of numbers and of outlines."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops

from dgdn_runtime import InputError, counted
from dgdn_runtime.preprocessing import Preprocessing, as_images
from keras_dgdn.checks import check_shape, check_whole, refuse_idle
from keras_dgdn.data import known
from keras_dgdn.data.images import Grouping, Images, ImageSet
from keras_dgdn.data.mask_pixels import MOST_CLASSES
from keras_dgdn.features.sources import USUAL
from keras_dgdn.judging import numbers, outlines
from keras_dgdn.layers.replicas import Tensor
from keras_dgdn.model_predictor import ModelPredictor
from keras_dgdn.solved.heads import HEADS, HeadModel
from keras_dgdn.targets.heads import HeadTarget, Numbers, Outlines


class _Head(keras.Model):
    """A model that `fit` solves in one go. As a layer, it is frozen."""

    target: HeadTarget
    output_name: str

    def __init__(
        self,
        image_shape: Sequence[int],
        names: Sequence[str],
        backbone: Any,
        seed: int,
        **kwargs: Any,
    ) -> None:
        super().__init__(autocast=False, **kwargs)
        kind, scale = HEADS[self.target.name], Preprocessing(check_shape(image_shape))
        network = kind.backbone.of(backbone, scale.image_shape)
        self.solved = HeadModel(kind, network, scale, list(names), check_whole(seed, "seed", 0))
        self.built = True

    @property
    def backbone(self) -> Any:
        """The frozen network in front of the model."""
        return self.solved.backbone

    def _checked(self, y: np.ndarray, images: int) -> np.ndarray:
        """Refuse targets that do not fit, and say which images have one."""
        raise NotImplementedError

    def _score(self, x: Any, y: np.ndarray) -> dict[str, Any]:
        raise NotImplementedError

    def _estimate(self, truth: Callable[[int], Any]) -> dict[str, Any]:
        raise NotImplementedError

    def _fitted(self) -> HeadModel:
        if self.solved.formula is None:
            raise InputError("Expected a model that has been trained. Call `fit` first.")
        return self.solved

    def fit(
        self,
        x: Any,
        y: Any = None,
        *,
        groups: Any = None,
        validation_data: Any = None,
        verbose: Any = "auto",
        **others: Any,
    ) -> keras.callbacks.History:
        """Solve the model. The history has one epoch, with its cross-validated scores.

        Args:
            x: Raw pixels, (n, height, width, channels), or what `read_images` returned.
            y: The targets, as the model's class describes them.
            groups: For arrays, a group for each image. A group is always hidden whole.
            validation_data: Images and their targets, whose scores the history then has instead.
            verbose: Whether to print the scores.
            others: Keras's other arguments, such as `epochs`, are refused.
        """
        for name, value in others.items():
            refuse_idle(value is not None, name, "for a model that is solved in one go")
        model = self.solved
        if isinstance(x, ImageSet):
            train, catalogue = x.train, x.train.files.entry(0)[0]
            if catalogue.target != self.target.name or x.image_shape != model.scale.image_shape:
                raise InputError(
                    f"Expected images of {model.scale.image_shape}, read with "
                    f"{self.target.given_by}."
                )
            model.scale, model.names = x.preprocessing, catalogue.target_names
            images, rows, grouping = train.x, train.labeled(), train.files.grouping()
            truth: Any = lambda row: self.target.truth(train, row)  # noqa: E731
        else:
            x, y = as_images(x, model.scale.image_shape), np.asarray(y)
            rows, truth = np.flatnonzero(self._checked(y, len(x))), y.__getitem__
            model.scale, grouping = Preprocessing.fit(x), Grouping.none(len(x))
            images = Images(model.scale.cast(x), np.arange(len(x)), x.shape[1:])
            if groups is not None and len(groups) != len(x):
                raise InputError(
                    f"Expected a group for each of {len(x):,} images. Found {len(groups):,}."
                )
            if groups is not None:
                grouping = grouping._replace(units=np.unique(groups, return_inverse=True)[1])
        model.solve(images, rows, truth, grouping)
        related = known.with_relatives(np.isin(np.arange(len(images)), rows), grouping.units)
        model.decider.marks = known.adding("", images, related, model.scale)
        found = self.evaluate(*validation_data) if validation_data else self._estimate(truth)
        self.history = keras.callbacks.History()
        self.history.history = {f"val_{k}": [v] for k, v in found.items() if isinstance(v, float)}
        if verbose:
            print(
                *(f"{name}: {values[0]:.4g}" for name, values in self.history.history.items()),
                sep=" - ",
            )
        return self.history

    def call(self, images: Tensor) -> Tensor:
        model = self._fitted()
        scale = model.scale
        images = ops.reshape(ops.cast(images, "float32"), (-1, *scale.image_shape))
        if scale.region:
            images = ops.where(
                counted.inside(scale.region, scale.image_shape[:2])[..., None],
                images,
                scale.bounds[0],
            )
        features = model.backbone.features(ops, images, scale.bounds)
        found = model.formula.outputs(ops, model.backbone, features)[self.output_name]
        return ops.transpose(found, (0, 2, 3, 1)) if len(found.shape) == 4 else found

    def _results(self, x: Any, batch_size: int | None = None) -> list[Any]:
        predictor = ModelPredictor(self._fitted())
        if batch_size is not None:
            predictor.batch_size = check_whole(batch_size, "batch_size", 1)
        return predictor.predict(as_images(x, self.solved.scale.image_shape))

    def evaluate(self, x: Any, y: Any, *, verbose: Any = 0) -> dict[str, Any]:
        """Score the images that have a target, as `dgdn evaluate --json` does."""
        x, y = as_images(x, self.solved.scale.image_shape), np.asarray(y)
        return self._score(x[rows := self._checked(y, len(x))], y[rows])

    def export(self, filepath: Any, format: str = "onnx") -> None:
        """Write the backbone and the model as one ONNX file, once it is seen to agree with them."""
        from keras_dgdn.graphs.export import export_onnx

        if format != "onnx":
            raise InputError(f"Expected format='onnx'. Found: {format!r}.")
        export_onnx(self._fitted(), filepath)

    def save(self, filepath: Any) -> None:
        """Write a `.keras` file, atomically."""
        if not os.fspath(filepath).endswith(".keras"):
            raise InputError(f"Expected a file name that ends in .keras. Found: {filepath}.")
        self.solved.save(filepath)

    def save_assets(self, folder: str) -> None:
        self.solved.save_assets(Path(folder))

    def load_assets(self, folder: str) -> None:
        self.solved.load_assets(Path(folder))

    def get_config(self) -> dict[str, Any]:
        return self.solved.get_config()

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Any:
        solved = HeadModel.from_config(HEADS[cls.target.name], config)
        model = cls(solved.scale.image_shape, backbone=solved.backbone)  # type: ignore[call-arg]
        model.solved = solved
        return model


@keras.saving.register_keras_serializable(package="keras_dgdn")
class NumberModel(_Head):
    """Gives a number for each image, such as a count: `fit(x, y)`, with NaN for no number.

    Args:
        image_shape: (height, width, channels).
        backbone: The frozen network, as for `ImageVAE`.
    """

    target, output_name = Numbers(), "value"

    def __init__(self, image_shape: Sequence[int], *, backbone: Any = USUAL, **kwargs: Any) -> None:
        super().__init__(image_shape, ["number"], backbone, 0, **kwargs)

    def _checked(self, y: np.ndarray, images: int) -> np.ndarray:
        if y.shape != (images,) or y.dtype.kind not in "buif" or np.isinf(y).any():
            raise InputError(
                f"Expected {images:,} numbers, with NaN for none. Found {y.dtype} of {y.shape}."
            )
        if (count := np.sum(~np.isnan(y))) < numbers.LEAST_NUMBERS:
            raise InputError(f"Expected at least {numbers.LEAST_NUMBERS} numbers. Found {count}.")
        return ~np.isnan(y)

    def _estimate(self, truth: Callable[[int], Any]) -> dict[str, Any]:
        return numbers.score(self.solved.held[0])

    def _score(self, x: Any, y: np.ndarray) -> dict[str, Any]:
        return numbers.score(numbers.Estimates.of(self._results(x), y, np.arange(len(y))))

    def predict(self, x: Any, batch_size: int | None = None, verbose: Any = 0) -> np.ndarray:
        """Give each image's number."""
        return np.array([each.value for each in self._results(x, batch_size)])

    def intervals(self, x: Any) -> np.ndarray:
        """Give each image's low and high end, between which the truth lies nine times in ten."""
        return np.array([each.interval for each in self._results(x)])


@keras.saving.register_keras_serializable(package="keras_dgdn")
class OutlineModel(_Head):
    """Gives a class for each pixel: `fit(x, masks)`, with 0 for none and -1 for unknown.

    An image without a mask has -1 everywhere. As a layer, the model gives each class's share of
    each pixel, (n, height, width, classes + 1).

    Args:
        image_shape: (height, width, channels).
        classes: The names of the classes from 1 up. By default they are the masks' numbers.
        backbone: The frozen network, as for `ImageVAE`.
        seed: Fixes the draws of pixels in training.
    """

    target, output_name = Outlines(), "shares"

    def __init__(
        self,
        image_shape: Sequence[int],
        classes: Sequence[str] = (),
        *,
        backbone: Any = USUAL,
        seed: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(image_shape, ["0", *map(str, classes)], backbone, seed, **kwargs)
        self._named = bool(len(classes))

    def _checked(self, y: np.ndarray, images: int) -> np.ndarray:
        shape = (images, *self.solved.scale.image_shape[:2])
        most = len(self.solved.names) if self._named else MOST_CLASSES
        if (
            y.shape != shape
            or y.dtype.kind not in "bui"
            or not (y.min() >= -1 and 0 <= y.max() < most)
        ):
            raise InputError(
                f"Expected masks of shape {shape}, with whole numbers from -1 to {most - 1} and "
                f"some pixel known. Found {y.dtype} of shape {y.shape}."
            )
        return y.max(axis=(1, 2)) >= 0

    def fit(self, x: Any, y: Any = None, **kwargs: Any) -> keras.callbacks.History:
        if not isinstance(x, ImageSet):
            self._checked(y := np.asarray(y), len(x))
            y = y.astype("int8")
            self.solved.names = (
                self.solved.names if self._named else list(map(str, range(y.max() + 1)))
            )
        return super().fit(x, y, **kwargs)

    def _estimate(self, truth: Callable[[int], Any]) -> dict[str, Any]:
        model = self.solved
        if not (held := model.held):
            return {}
        return outlines.score(
            zip(held.outlines, map(truth, model.rows[held.rows]), strict=True),
            held.units,
            model.names,
        )

    def _score(self, x: Any, y: np.ndarray) -> dict[str, Any]:
        return outlines.score(
            zip(self.predict(x), y, strict=True), np.arange(len(y)), self.solved.names
        )

    def predict(self, x: Any, batch_size: int | None = None, verbose: Any = 0) -> np.ndarray:
        """Give each pixel's class number, (n, height, width)."""
        return np.array([each.mask for each in self._results(x, batch_size)])
