"""The model of images alone: section 2."""

import dataclasses
import numbers
import os
import random
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from dgdn_runtime import InputError
from dgdn_runtime.metadata import Metadata
from keras_dgdn.atomic import replacing
from keras_dgdn.backbones.backbone import Backbone
from keras_dgdn.backbones.cache import FeatureCache, open_cache
from keras_dgdn.layers import noise, replicas
from keras_dgdn.layers.replicas import Tensor
from keras_dgdn.models import architectures, averaging, precision
from keras_dgdn.models.decoder import Decoder
from keras_dgdn.models.encoder import Encoder
from keras_dgdn.models.feature_scale import FeatureScale
from keras_dgdn.models.fitting import Fitting
from keras_dgdn.models.pixel_scale import PixelScale
from keras_dgdn.training.augmentation import Distortion, check_augment
from keras_dgdn.training.feature_dropout import FeatureDropout
from keras_dgdn.training.objective import Objective
from keras_dgdn.training.recipes import Recipe, get_recipe
from keras_dgdn.training.teacher import Teacher

FORMAT_VERSION = 1


def _check_shape(image_shape: Any) -> tuple[int, int, int]:
    shape = tuple(image_shape) if isinstance(image_shape, Sequence) else ()
    if len(shape) != 3 or not all(isinstance(n, numbers.Integral) and int(n) > 0 for n in shape):
        raise InputError(
            "Expected `image_shape` to be (height, width, channels), such as (28, 28, 1). "
            f"Found: {image_shape!r}."
        )
    return int(shape[0]), int(shape[1]), int(shape[2])


@keras.saving.register_keras_serializable(package="keras_dgdn")
class ImageVAE(Fitting):
    """A variational autoencoder whose decoder is a DGDN. It trains on images alone: `fit(x)`.

    Images go in and come out on the scale of the training pixels. `predict` gives the codes.

    Args:
        image_shape: (height, width, channels).
        recipe: `"default"`, `"paper"`, `"vae-d"` for the paper's deterministic comparison, or a
            `Recipe`.
        architecture: The encoder's stages as filters@size/pool, such as `"30@8/3, 80@6"`. The
            decoder mirrors them. By default the recipe chooses from the image's shape.
        augment: `"upright"`, `"photo"`, `"overhead"`, `"none"`, or a Keras layer that distorts
            raw pixels. A model of images alone has none unless it is given one.
        backbone: A frozen network to put in front, whose feature map is modelled in place of the
            pixels: a name such as `"hf://facebook/dinov2-small"`, a folder with such a model, or
            a Keras model that takes raw pixels, or its `.keras` file.
        seed: Fixes the initial weights, the order of the images and every draw.

    >>> vae = ImageVAE((12, 12, 1))
    >>> images = np.zeros((3, 12, 12, 1), "uint8")
    >>> vae.encode(images).shape, vae.reconstruct(images).shape, vae.sample(2).shape
    ((3, 64), (3, 12, 12, 1), (2, 12, 12, 1))
    """

    _task = "images or labels"

    def __init__(
        self,
        image_shape: Sequence[int],
        *,
        recipe: str | Recipe | None = None,
        architecture: str | None = None,
        augment: str | keras.layers.Layer | None = None,
        backbone: Any = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(autocast=False, **kwargs)
        if seed is not None and not (isinstance(seed, numbers.Integral) and seed >= 0):
            raise InputError(f"Expected `seed` to be a whole number, 0 or more. Found: {seed!r}.")
        self.image_shape = _check_shape(image_shape)
        self.recipe = get_recipe(recipe, self._task == "captions", backbone is not None)
        if backbone is not None and not isinstance(backbone, Backbone):
            backbone = Backbone(backbone, self.image_shape)
        self.backbone = backbone
        modelled = backbone.map_shape(self.recipe.feature_side) if backbone else self.image_shape
        self.architecture = architecture or self._usual_network(modelled)
        # From Python's generator, so that `keras.utils.set_random_seed` fixes it too.
        self.seed = random.randrange(2**30) if seed is None else int(seed)
        stages = architectures.parse(self.architecture, modelled)
        if kwargs.get("dtype") is None and (mixed := precision.default_policy(stages)):
            self.dtype_policy = keras.dtype_policies.get(mixed)
        policy = self.dtype_policy
        self.pixel_scale = PixelScale(self.image_shape, name="pixel_scale")
        self.feature_scale = backbone and FeatureScale(modelled[2], name="feature_scale")
        self.encoder = Encoder(stages, self.recipe, self._seed(0), dtype=policy, name="encoder")
        self.decoder = Decoder(stages, self.recipe, self._seed(1), dtype=policy, name="decoder")
        self.head = self._make_head()
        self.augment = check_augment(augment or (self.recipe.augment if self.head else "none"))
        self.distortion = self._make_distortion()
        switched = any(stage.pool for stage in self.encoder.stages)
        self.objective = Objective(
            self.recipe,
            modelled,
            self.head,
            switched,
            self._seed(4),
            not self.two_step,
            name="objective",
        )
        self.teacher = None
        if self.objective.consistency and self.recipe.teacher_decay:
            parts = (self.pixel_scale, self.feature_scale, self.encoder, self.head)
            weights = [weight for part in parts if part for weight in part.weights]
            self.teacher = Teacher(weights, self.recipe.teacher_decay, name="teacher")
        self.built = True

    def _seed(self, part: int) -> Any:
        return noise.derive(self.seed, part)

    def _usual_network(self, modelled: tuple[int, int, int]) -> str:
        if self.backbone:
            return architectures.for_features(modelled)
        table = architectures.for_captions if self._task == "captions" else architectures.choose
        return table(self.recipe.networks, modelled)

    def _make_head(self) -> Any:
        return None

    def _make_distortion(self) -> Any:
        if isinstance(self.augment, keras.layers.Layer):
            if self.backbone:
                raise InputError(
                    "Expected no `augment` layer with a backbone, whose features are cached. "
                    "Apply the layer in a dataset instead."
                )
            self.augment(ops.zeros((2, *self.image_shape)))  # Builds it.
        elif self.augment != "none" and self.backbone:
            return FeatureDropout(self.recipe.feature_dropout, self._seed(3), name="distortion")
        elif self.augment != "none":
            return Distortion(self.augment, self._seed(3), name="distortion")
        return None

    def _copy_from(self, other: "ImageVAE", *parts: str) -> None:
        """Take another model's scales, and its weights for these parts."""
        for part in ("pixel_scale", "feature_scale", *parts):
            if layer := getattr(other, part):
                getattr(self, part).set_weights(layer.get_weights())

    def _feature_cache(self) -> FeatureCache:
        return open_cache(self.backbone, self.pixel_scale.get())

    def _fit_feature_scale(self, features: np.ndarray) -> None:
        rows = ops.convert_to_tensor(features)
        self.feature_scale.fit(self.backbone.as_map(rows, self.recipe.feature_side))

    def build(self, input_shape: Any) -> None:
        """No weight waits for an input."""

    def _as_batch(self, images: Tensor) -> Tensor:
        """A float32 batch with the model's shape. A grey one may come without its channel axis."""
        shape = tuple(images.shape[1:])
        padded = (*shape, 1) if len(shape) == 2 else shape
        sides = zip(padded, self.image_shape, strict=False)
        if len(padded) != 3 or any(found not in (wanted, None) for found, wanted in sides):
            raise InputError(f"Expected images of shape {self.image_shape}. Found: {shape}.")
        images = ops.cast(images, "float32")
        return images if shape == self.image_shape else ops.reshape(images, (-1, *self.image_shape))

    def _to_unit(self, inputs: Tensor) -> Tensor:
        """What the DGDN models, on the scale of 0 to 1, for raw pixels or a backbone's features."""
        if not self.backbone:
            return self.pixel_scale.to_unit(self._as_batch(inputs))
        if tuple(inputs.shape[1:]) != (self.backbone.size,):
            scale = self.pixel_scale
            inputs = self.backbone.features(self._as_batch(inputs), scale.low, scale.high)
        return self.feature_scale.to_unit(self.backbone.as_map(inputs, self.recipe.feature_side))

    def _encoder_input(self, inputs: Tensor) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        """Maps, and the factor and offset that take them to that scale."""
        if self.backbone:
            return self._to_unit(inputs), (1.0, 0.0)
        return self._as_batch(inputs), self.pixel_scale.affine()

    def _codes(self, images: Tensor, draws: int) -> tuple[Tensor, Tensor]:
        """The code's mean, and the code that the head sees."""
        images, scale = self._encoder_input(images)
        if draws:
            return averaging.average_codes(self.encoder, images, scale, draws)
        mean = self.encoder.infer(images, *scale)
        return mean, mean

    def _outputs(self, images: Tensor, draws: int) -> dict[str, Tensor]:
        """What an export computes, by the names of its outputs."""
        return {"code": self._codes(images, draws)[0]}

    def _metadata(self) -> Metadata:
        return Metadata(self.pixel_scale.get())

    def call(self, inputs: Tensor, training: bool | None = False) -> Tensor:
        return self._codes(inputs, 0 if training else self.recipe.draws)[0]

    def compute_output_shape(self, input_shape: Sequence[Any]) -> tuple[Any, ...]:
        return (input_shape[0], self.decoder.code_size)

    def _loss(self, x: Tensor, labels: Tensor | None, predicted: Tensor, training: bool) -> Tensor:
        distorted = clean = self._to_unit(x)
        if training and self.distortion:
            distorted = self.distortion(clean)
        elif training and self.augment != "none":
            distorted = self._to_unit(self.augment(self._as_batch(x), training=True))
        loss = self.objective.loss(self, clean, distorted, labels, predicted, training)
        return loss + sum(ops.cast(extra, "float32") for extra in self.losses) / replicas.count()

    def compute_loss(
        self,
        x: Tensor = None,
        y: Tensor = None,
        y_pred: Tensor = None,
        sample_weight: Tensor = None,
        training: bool = True,
    ) -> Tensor:
        return self._loss(x, None, y_pred, training)

    def _in_batches(
        self, function: Callable[[Tensor], Tensor], rows: np.ndarray, most: int = 2**18
    ) -> np.ndarray:
        size = min(most, 128 if self.backbone else max(1, 2**18 // int(np.prod(self.image_shape))))
        batches = (ops.convert_to_tensor(rows[i : i + size]) for i in range(0, len(rows), size))
        return np.concatenate([ops.convert_to_numpy(function(batch)) for batch in batches])

    def _draws(self, draws: int | None) -> int:
        if draws is not None and not (isinstance(draws, numbers.Integral) and 0 <= draws <= 1000):
            raise InputError(
                f"Expected `draws` to be a whole number from 0 to 1000. Found: {draws!r}."
            )
        return self.recipe.draws if draws is None else int(draws)

    def encode(self, x: Any, *, draws: int | None = None) -> np.ndarray:
        """The mean of each image's code, (n, code size). `draws` defaults to the recipe's."""
        count = self._draws(draws)
        return self._in_batches(lambda batch: self._codes(batch, count)[0], self._inputs(x))

    def _require_pixels(self, method: str) -> None:
        if self.backbone:
            raise InputError(
                f"`{method}` gives pixels, and this model has none: it models the features of its "
                f"backbone, {self.backbone.name}. Train one without a backbone."
            )

    def _to_images(self, code: Tensor, switches: Any = None) -> Tensor:
        return self.pixel_scale.to_raw(ops.clip(self.decoder.decode(code, switches), 0, 1))

    def reconstruct(self, x: Any) -> np.ndarray:
        """Each image decoded from its code's mean and its most likely switches."""
        self._require_pixels("reconstruct")

        def decode(images: Tensor) -> Tensor:
            return self._to_images(*self.encoder.infer_switches(self.pixel_scale.to_unit(images)))

        return self._in_batches(decode, self._check_images(x)).reshape(np.shape(x))

    def sample(self, n: int) -> np.ndarray:
        """`n` images decoded from codes and switches that are drawn from the prior."""
        self._require_pixels("sample")
        if not (isinstance(n, numbers.Integral) and n > 0):
            raise InputError(f"Expected a positive number of samples. Found: {n!r}.")
        codes = noise.normal((int(n), self.decoder.code_size), self.encoder.code.generator)
        return self._in_batches(self._to_images, ops.convert_to_numpy(codes))

    def save(self, filepath: Any, overwrite: bool = True, **kwargs: Any) -> None:
        """Write a `.keras` file, with class names and preprocessing. The write is atomic."""
        if not os.fspath(filepath).endswith(".keras"):
            raise InputError(f"Expected a file name that ends in .keras. Found: {filepath}.")
        if not overwrite and os.path.exists(filepath):
            raise FileExistsError(f"{filepath} exists, and overwrite=False.")
        with replacing(filepath) as draft:
            super().save(draft, **kwargs)

    def export(self, filepath: Any, format: str = "onnx", *, draws: int | None = None) -> None:
        """Write backbone, encoder and head as one ONNX file, once it is seen to agree with Keras.

        Args:
            filepath: Where to write.
            format: Only `"onnx"`.
            draws: How many fixed draws to average, or 0 for one pass. By default, the recipe's.
        """
        self._export(filepath, format, draws=self._draws(draws))

    def _export(self, filepath: Any, format: str, **settings: int) -> None:
        if format != "onnx":
            raise InputError(f"Expected format='onnx'. Found: {format!r}.")
        from keras_dgdn.exporting.export import export_onnx

        export_onnx(self, filepath, settings)

    def get_config(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "name": self.name,
            "trainable": self.trainable,
            "dtype": self.dtype_policy.name,
            "image_shape": self.image_shape,
            # Spelled out, so that a change of defaults leaves stored models as they are.
            "recipe": dataclasses.asdict(self.recipe),
            "architecture": self.architecture,
            "augment": keras.saving.serialize_keras_object(self.augment),
            "backbone": self.backbone and self.backbone.get_config(),
            "seed": self.seed,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Any:
        config = dict(config)
        if (version := config.pop("format_version")) > FORMAT_VERSION:
            raise InputError(
                f"Expected model format version {FORMAT_VERSION} or older. Found version "
                f"{version}: upgrade keras-dgdn."
            )
        config["recipe"] = Recipe(**config["recipe"])
        if isinstance(config["augment"], dict):
            config["augment"] = keras.saving.deserialize_keras_object(
                config["augment"], custom_objects
            )
        if isinstance(config.get("backbone"), dict):
            config["backbone"] = Backbone.from_config(config["backbone"], config["image_shape"])
        return cls(**config)
