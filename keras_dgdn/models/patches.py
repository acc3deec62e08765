"""What a classifier or a model of images alone models on a backbone: every patch of the image."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from keras import ops

from keras_dgdn.data.images import Images, Track, sample, untracked
from keras_dgdn.features.patches import PatchBackbone
from keras_dgdn.generative.patch_density import SHARPNESS, PatchDensity
from keras_dgdn.layers.replicas import Tensor
from keras_dgdn.models.features import Features
from keras_dgdn.models.modelled import spaced

# The Gaussian is fitted to at most this many images, and fewer if they have more patches than this.
_FITTED_IMAGES, _FITTED_PATCHES = 2000, 1_000_000
_BATCH_VALUES = 2**22


class Places(NamedTuple):
    """For each image and place: the patch less its mean, its log surprise, and its switches."""

    residuals: Tensor
    log_surprise: Tensor
    switches: Tensor


class Patches(Features):
    """An image's input is its *description*, which is far smaller than the backbone's features.

    A description has the summary of each stage, then the patches as each kind of switch pools them,
    and last the image's surprise. Only a heat map needs the patches themselves.

    Attributes:
        widths: The length of each of those parts.
        held_out_surprise: The surprise of the images that the Gaussian was last fitted to, each
            under a Gaussian that had not seen it.
    """

    backbone: PatchBackbone
    density: PatchDensity
    backbone_kind = PatchBackbone
    # The classifier is solved in one go, so it needs all of a dataset that fits in memory.
    peeked_values = 2**30

    def _lay_out(self) -> None:
        backbone = self.backbone
        self.density = PatchDensity(backbone.patch_shape, name="density")
        self.widths = [*backbone.widths, *[backbone.channels] * len(SHARPNESS), 1]
        self.shape = (1, 1, backbone.widths[-1] + backbone.channels)
        self.held_out_surprise = np.zeros(0)
        self._batch = max(1, min(16, _BATCH_VALUES // backbone.size))
        self._last: tuple[Any, Any] = None, None

    def _are_descriptions(self, batch: Any) -> bool:
        return tuple(getattr(batch, "shape", ())[1:]) == (sum(self.widths),)

    def places(self, features: Tensor) -> Places:
        """What the Gaussian and the switches make of the backbone's features."""
        residuals = self.backbone.split(features)[1] - self.density.means
        log_surprise = self.density.log_surprise(residuals)
        return Places(residuals, log_surprise, self.density.switches(log_surprise))

    def describe(self, batch: Tensor) -> Tensor:
        """The descriptions for a tensor of images, of their features, or of descriptions."""
        if self._are_descriptions(batch):
            return batch
        features = self.as_inputs(batch)
        found = self.places(features)
        pooled = ops.matmul(ops.transpose(found.switches, (0, 2, 1)), found.residuals)
        pooled = ops.reshape(pooled, (-1, len(SHARPNESS) * self.backbone.channels))
        surprise = self.density.image_surprise(found.log_surprise)[:, None]
        return ops.concatenate([self.backbone.split(features)[0], pooled, surprise], axis=1)

    def condensed(self, inputs: Tensor) -> Tensor:
        return self.describe(inputs)

    def _described(self, features: Any, track: Track = untracked) -> np.ndarray:
        found = np.empty((len(features), sum(self.widths)), "float32")
        starts = range(0, len(features), self._batch)
        for start in track(starts, "Describing the images", len(starts)):
            rows = slice(start, start + self._batch)
            found[rows] = ops.convert_to_numpy(self.describe(ops.convert_to_tensor(features[rows])))
        return found

    def inputs(self, images: Any, keep: bool = False) -> np.ndarray:
        if self._are_descriptions(images):
            return images
        images = self.check(images)
        return self._described(self._cache().on_demand(images, keep=keep))

    def for_answers(self, images: Any) -> np.ndarray:
        return self._cache().read(self.check(images))

    def _fit_density(self, features: Images) -> None:
        first, places = sum(self.backbone.widths), len(self.density.means.numpy())

        def batches(part: slice) -> Iterator[np.ndarray]:
            for start in range(part.start, part.stop, self._batch):
                rows = features[start : min(start + self._batch, part.stop)]
                yield rows[:, first:].reshape(len(rows), places, -1)

        self.held_out_surprise = self.density.fit(batches, len(features))

    def training_inputs(self, images: Any, track: Track = untracked) -> np.ndarray:
        """Fit the Gaussian to these images, and describe them all."""
        images, cache = self.checked_for_training(images), self._cache()
        digests = cache.digests(images)
        if self._last[0] != (digests, self.density.whitening.numpy().tobytes()):
            most = min(_FITTED_IMAGES, _FITTED_PATCHES // len(self.density.means.numpy()))
            rows = sample(np.arange(len(images)), most)
            some = images.subset(rows) if isinstance(images, Images) else images[rows]
            self._fit_density(cache.keep(some, track))
            described = self._described(cache.on_demand(images, digests), track)
            self._last = (digests, self.density.whitening.numpy().tobytes()), described
        described = self._last[1]
        if not self.feature_scale.fitted.numpy():
            self.feature_scale.fit(self._map(ops.convert_to_tensor(described[spaced(len(images))])))
        return described

    def more_labels(self, inputs: Any, y: np.ndarray, recipe: Any) -> np.ndarray:
        return y  # The classifier spreads them itself, and then teaches the code.

    def as_inputs(self, batch: Tensor) -> Tensor:
        return batch if self._are_descriptions(batch) else super().as_inputs(batch)

    def _map(self, batch: Tensor) -> Tensor:
        """The last stage's summary and the most surprising patch, as a map of one place."""
        first = sum(self.backbone.widths[:-1])
        return ops.reshape(
            self.describe(batch)[:, first : first + self.shape[2]], (-1, *self.shape)
        )
