"""The classifier that `dgdn train` solves on a backbone, for many draws of one set's labels."""

import numpy as np
from scipy import special

from keras_dgdn.data.folds import Folds
from keras_dgdn.data.images import Grouping, ImageSet
from keras_dgdn.features.cache import open_cache
from keras_dgdn.features.patches import PatchBackbone
from keras_dgdn.judging import solving
from keras_dgdn.judging.held_out import HeldOut
from keras_dgdn.learning import density, describing
from keras_dgdn.learning.parts import Parts
from keras_dgdn.learning.weights import RARE_SHARE, balancing


class DescribedSet:
    """Describes a set's training and test images once, since no label plays a part in that.

    Attributes:
        described: The training images, and the Gaussian that was fitted to them.
        test: The test images' descriptions.
        truth: The test images' classes.
    """

    def __init__(self, data: ImageSet, source: str) -> None:
        assert data.test
        self.backbone, self.classes = PatchBackbone.of(source, data.image_shape), data.class_names
        cache, self.truth = open_cache(self.backbone, data.preprocessing), data.test.y
        self.described = describing.fit(cache, data.train.x, data.train.files.grouping())
        self.test = describing.descriptions(self.described.density, cache.on_demand(data.test.x))

    def solve(self, y: np.ndarray, grouping: Grouping) -> tuple[np.ndarray, HeldOut | None]:
        """Give the test images' probabilities, and the answers for the hidden labels."""
        parts = Parts.described(self.described.descriptions, density.widths(self.backbone))
        kernel, bias, held_out = solving.classifier(
            parts, y, len(self.classes), Folds.of(y, grouping), balancing(y, RARE_SHARE)
        )
        return special.softmax(self.test @ kernel + bias, axis=1), held_out


def last_summary(backbone: PatchBackbone) -> slice:
    """Say where the last stage's class token and mean patch lie, in features or a description."""
    return slice(sum(backbone.widths[:-1]), sum(backbone.widths))
