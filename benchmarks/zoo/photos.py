"""What the preset `photos` trains on: a backbone's features of unlabeled photos, as a lesson."""

from pathlib import Path
from typing import Any, cast

import keras
import numpy as np
from keras import ops
from PIL import Image
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression

import keras_dgdn as dgdn
from benchmarks.common.closed_form import last_summary
from benchmarks.sets import arrays, flickr8k
from dgdn_runtime.preprocessing import Preprocessing
from keras_dgdn import migrating
from keras_dgdn.distilling.lessons import Lesson
from keras_dgdn.distilling.pupil import Pupil
from keras_dgdn.distilling.views import Views
from keras_dgdn.features.backbone import resize
from keras_dgdn.features.cache import open_cache
from keras_dgdn.features.patches import PatchBackbone
from keras_dgdn.tracing import numpy_ops
from keras_dgdn.training.terms import Term

SHAPE = (64, 64, 3)
# The principal components that are kept of an image's summary, and of each patch.
_SUMMARY, _PATCH = 128, 48
_GREY_SHARE, _REACH, _PROBED = 0.25, 2.5, 5000


class Features(Lesson):
    """The top map predicts each place's patch, and its mean and the code predict the summary."""

    terms, depth = ("summary", "patches", "code"), _PATCH

    def __init__(self, student: Any) -> None:
        super().__init__(student)
        channels, code = student.encoder.layout[-1].output_shape[2], student.decoder.code_size
        shapes = (channels, _SUMMARY), (channels, _PATCH), (code, _SUMMARY)
        start = keras.initializers.RandomNormal(0, 0.05, seed=0)
        self.kernels = [self.add_weight(shape, start) for shape in shapes]
        self.biases = [self.add_weight(shape[1:], "zeros") for shape in shapes]

    def costs(self, top: Any, values: Any, maps: Any, marks: Any) -> dict[str, Term]:
        given = ops.mean(top, axis=(1, 2)), top, self.student().encoder.distribution(top)[0]
        parts = zip(given, self.kernels, self.biases, (values, maps, values), strict=True)
        errors = [ops.square(ops.matmul(x, kernel) + bias - y) for x, kernel, bias, y in parts]
        means = [ops.mean(each, axis=tuple(range(1, len(each.shape)))) for each in errors]
        return dict(zip(self.terms, map(Term, means, (1.0, 2.0, 0.5)), strict=True))


class SomeGrey(Views):
    """Takes the colour from some images, so that the filters serve grey ones too."""

    def move(self, images: Any, maps: Any) -> tuple[Any, Any]:
        grey = ops.cast(self._draws(images, 1)[0] < _GREY_SHARE, "float32")[:, :, None]
        mixing = grey / 3 + (1 - grey) * np.eye(3, dtype="float32")
        mixed = ops.matmul(ops.reshape(images, (-1, SHAPE[0] * SHAPE[1], 3)), mixing)
        return super().move(ops.reshape(mixed, (-1, *SHAPE)), maps)


def _small(images: np.ndarray) -> np.ndarray:
    return np.array(
        [Image.fromarray(x).resize(SHAPE[:2], Image.Resampling.BILINEAR) for x in images]
    )


def _features(images: np.ndarray, teacher: str, grid: tuple[int, ...]) -> list[np.ndarray]:
    """The last stage's summary of each image, and its patches on the student's grid."""
    backbone = PatchBackbone.of(teacher, cast(Any, images.shape[1:]))
    rows, parts = open_cache(backbone, Preprocessing(cast(Any, images.shape[1:]))).keep(images), []
    for start in range(0, len(rows), 100):
        features = rows[start : start + 100]
        patches = features[:, sum(backbone.widths) :].reshape(-1, *backbone.patch_shape)
        patches = resize(numpy_ops, patches, grid, Image.Resampling.BOX)
        parts.append((features[:, last_summary(backbone)].copy(), patches))
    return [np.concatenate(each) for each in zip(*parts, strict=True)]


def _components(values: np.ndarray, count: int) -> np.ndarray:
    """Half whitened, so that the first few do not take all of a small network's effort."""
    flat = values.reshape(-1, values.shape[-1])
    found = PCA(count, random_state=0).fit(flat[:: max(1, len(flat) // 50_000) | 1])
    flat = found.transform(flat) / found.explained_variance_**0.25
    return (flat / flat.std()).reshape(len(values), -1)


def prepare(plan: dict[str, Any], data: Path) -> tuple[Any, Pupil, np.ndarray, np.ndarray]:
    """The untrained model, what trains it, and the images with their rows of targets."""
    model = dgdn.ImageVAE(
        SHAPE, recipe=dgdn.Recipe(**migrating.recipe(plan["recipe"])), **plan["arguments"]
    )
    model.pixel_scale.set(Preprocessing(SHAPE))
    model.tunes_inpainting = False
    wanted = plan["data"]
    sets = [
        flickr8k.first_photos(data / "flickr8k", wanted["flickr8k"], 160),
        arrays.sample(data / "cifar.npz", wanted["cifar10"], 0)[0],
    ]
    grid = model.encoder.layout[-1].output_shape[:2]
    found = [_features(images, wanted["teacher"], grid) for images in sets]
    summaries, patches = (np.concatenate(each) for each in zip(*found, strict=True))
    rows = np.hstack(
        [_components(summaries, _SUMMARY), _components(patches, _PATCH)], dtype="float32"
    )
    pupil = Pupil(model, Features(model), SomeGrey((False, True), 0, _REACH))
    return model, pupil, np.concatenate([*map(_small, sets)]), rows


def probe_error(model: Any, data: Path) -> float:
    """The test error of logistic regression on the codes of some of CIFAR-10's images."""
    x, y, x_test, y_test = arrays.sample(data / "cifar.npz", _PROBED, _PROBED)
    probe = LogisticRegression(max_iter=2000).fit(model.encode(_small(x)), y)
    return round(1 - probe.score(model.encode(_small(x_test)), y_test), 4)
