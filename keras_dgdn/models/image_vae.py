"""The model of images alone: section 2."""

import contextlib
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
from keras_dgdn.layers import noise, replicas
from keras_dgdn.layers.replicas import Tensor
from keras_dgdn.models import architectures, averaging, precision
from keras_dgdn.models.decoder import Decoder
from keras_dgdn.models.encoder import Encoder
from keras_dgdn.models.fitting import Fitting
from keras_dgdn.models.pixel_scale import PixelScale
from keras_dgdn.training.augmentation import Distortion, check_augment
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
        seed: Fixes the initial weights, the order of the images and every draw.

    >>> vae = ImageVAE((12, 12, 1))
    >>> images = np.zeros((3, 12, 12, 1), "uint8")
    >>> vae.encode(images).shape, vae.reconstruct(images).shape, vae.sample(2).shape
    ((3, 64), (3, 12, 12, 1), (2, 12, 12, 1))
    """

    def __init__(
        self,
        image_shape: Sequence[int],
        *,
        recipe: str | Recipe | None = None,
        architecture: str | None = None,
        augment: str | keras.layers.Layer | None = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(autocast=False, **kwargs)
        if seed is not None and not (isinstance(seed, numbers.Integral) and seed >= 0):
            raise InputError(f"Expected `seed` to be a whole number, 0 or more. Found: {seed!r}.")
        self.image_shape = _check_shape(image_shape)
        self.recipe = get_recipe(recipe)
        self.architecture = architecture or architectures.choose(
            self.recipe.networks, self.image_shape
        )
        # From Python's generator, so that `keras.utils.set_random_seed` fixes it too.
        self.seed = random.randrange(2**30) if seed is None else int(seed)
        stages = architectures.parse(self.architecture, self.image_shape)
        if kwargs.get("dtype") is None and (mixed := precision.default_policy(stages)):
            self.dtype_policy = keras.dtype_policies.get(mixed)
        policy = self.dtype_policy
        self.pixel_scale = PixelScale(self.image_shape, name="pixel_scale")
        self.encoder = Encoder(stages, self.recipe, self._seed(0), dtype=policy, name="encoder")
        self.decoder = Decoder(stages, self.recipe, self._seed(1), dtype=policy, name="decoder")
        self.head = self._make_head()
        self.augment = check_augment(augment or (self.recipe.augment if self.head else "none"))
        self.distortion = None
        if isinstance(self.augment, keras.layers.Layer):
            self.augment(ops.zeros((2, *self.image_shape)))  # Builds it.
        elif self.augment != "none":
            self.distortion = Distortion(self.augment, self._seed(3), name="distortion")
        switched = any(stage.pool for stage in self.encoder.stages)
        self.objective = Objective(
            self.recipe, self.image_shape, self.head, switched, self._seed(4), name="objective"
        )
        self.teacher = None
        if self.objective.consistency and self.recipe.teacher_decay:
            weights = [*self.pixel_scale.weights, *self.encoder.weights, *self.head.weights]
            self.teacher = Teacher(weights, self.recipe.teacher_decay, name="teacher")
        self.built = True

    def _seed(self, part: int) -> Any:
        return noise.derive(self.seed, part)

    def _make_head(self) -> Any:
        return None

    def build(self, input_shape: Any) -> None:
        """Every weight exists from the start."""

    def _as_batch(self, images: Tensor) -> Tensor:
        """A float32 batch with the model's shape. A grey one may come without its channel axis."""
        shape = tuple(images.shape[1:])
        padded = (*shape, 1) if len(shape) == 2 else shape
        sides = zip(padded, self.image_shape, strict=False)
        if len(padded) != 3 or any(found not in (wanted, None) for found, wanted in sides):
            raise InputError(f"Expected images of shape {self.image_shape}. Found: {shape}.")
        images = ops.cast(images, "float32")
        return images if shape == self.image_shape else ops.reshape(images, (-1, *self.image_shape))

    def _codes(self, images: Tensor, draws: int) -> tuple[Tensor, Tensor]:
        """The code's mean, and the code that the head sees."""
        images, scale = self._as_batch(images), self.pixel_scale.affine()
        if draws:
            return averaging.average_codes(self.encoder, images, scale, draws)
        mean = self.encoder.infer(images, *scale)
        return mean, mean

    def _outputs(self, images: Tensor, draws: int, calibrated: bool = True) -> dict[str, Tensor]:
        """What an export computes, by the names of its outputs."""
        mean, drawn = self._codes(images, draws)
        outputs = {"code": mean}
        if self.head:
            # Decision values are linear in the code, so this is their mean over the draws.
            outputs["probabilities"] = self.head.probabilities(drawn, calibrated)
        return outputs

    def _run(self, images: np.ndarray, draws: int) -> dict[str, np.ndarray]:
        outputs = self._outputs(ops.convert_to_tensor(images), draws)
        return {name: ops.convert_to_numpy(value) for name, value in outputs.items()}

    def _metadata(self) -> Metadata:
        return Metadata(self.pixel_scale.get(), tuple(self.class_names) if self.head else ())

    def call(self, inputs: Tensor, training: bool | None = False) -> Tensor:
        teacher = self.teacher if training else None
        with teacher.standing_in(inputs) if teacher else contextlib.nullcontext():
            outputs = self._outputs(inputs, 0 if training else self.recipe.draws, not training)
        return outputs["probabilities" if self.head else "code"]

    def compute_output_shape(self, input_shape: Sequence[Any]) -> tuple[Any, ...]:
        return (input_shape[0], self.head.classes if self.head else self.decoder.code_size)

    def _loss(self, x: Tensor, labels: Tensor | None, predicted: Tensor, training: bool) -> Tensor:
        images = self._as_batch(x)
        distorted = clean = self.pixel_scale.to_unit(images)
        if training and self.distortion:
            distorted = self.distortion(clean)
        elif training and self.augment != "none":
            distorted = self.pixel_scale.to_unit(self.augment(images, training=True))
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

    def _in_batches(self, function: Callable[[Tensor], Tensor], rows: np.ndarray) -> np.ndarray:
        size = max(1, 2**18 // int(np.prod(self.image_shape)))
        batches = (ops.convert_to_tensor(rows[i : i + size]) for i in range(0, len(rows), size))
        return np.concatenate([ops.convert_to_numpy(function(batch)) for batch in batches])

    def _draws(self, draws: int | None) -> int:
        if draws is not None and not (isinstance(draws, numbers.Integral) and 0 <= draws <= 1000):
            raise InputError(
                f"Expected `draws` to be a whole number from 0 to 1000. Found: {draws!r}."
            )
        return self.recipe.draws if draws is None else int(draws)

    def _output(self, name: str, x: Any, draws: int | None) -> np.ndarray:
        count = self._draws(draws)
        return self._in_batches(lambda b: self._outputs(b, count)[name], self._check_images(x))

    def encode(self, x: Any, *, draws: int | None = None) -> np.ndarray:
        """The mean of each image's code, (n, code size). `draws` defaults to the recipe's."""
        return self._output("code", x, draws)

    def _to_images(self, code: Tensor, switches: Any = None) -> Tensor:
        return self.pixel_scale.to_raw(ops.clip(self.decoder.decode(code, switches), 0, 1))

    def reconstruct(self, x: Any) -> np.ndarray:
        """Each image decoded from its code's mean and its most likely switches."""

        def decode(images: Tensor) -> Tensor:
            return self._to_images(*self.encoder.infer_switches(self.pixel_scale.to_unit(images)))

        return self._in_batches(decode, self._check_images(x)).reshape(np.shape(x))

    def sample(self, n: int) -> np.ndarray:
        """`n` images decoded from codes and switches that are drawn from the prior."""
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
        """Write the encoder and head as one ONNX file, once it is seen to agree with Keras.

        Args:
            filepath: Where to write.
            format: Only `"onnx"`.
            draws: How many fixed draws to average, or 0 for one pass. By default, the recipe's.
        """
        if format != "onnx":
            raise InputError(f"Expected format='onnx'. Found: {format!r}.")
        from keras_dgdn.exporting.export import export_onnx

        export_onnx(self, filepath, self._draws(draws))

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
        return cls(**config)
