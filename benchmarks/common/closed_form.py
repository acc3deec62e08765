"""The classifier that `dgdn train` solves on a backbone, for many draws of one set's labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import special

from keras_dgdn.data.images import Grouping
from keras_dgdn.features.cache import FeatureCache
from keras_dgdn.features.patches import PatchBackbone
from keras_dgdn.judging import solving
from keras_dgdn.learning import describing
from keras_dgdn.learning.weights import RARE_SHARE
from keras_dgdn.targets import roles
from keras_dgdn.tracing import numpy_ops


def classified(
    cache: FeatureCache, x: Any, y: np.ndarray, grouping: Grouping, names: Sequence[str], new: Any
) -> tuple[np.ndarray, solving.Solution]:
    """Solve a classifier on the images `x`, and give its probabilities for the `new` ones."""
    assert isinstance(cache.backbone, PatchBackbone)
    described = describing.fit(cache, x, grouping, roles=roles.of_images(len(y), names, y))
    found = solving.solve(cache.backbone, described, 1, y, names, rare_share=RARE_SHARE)
    descriptions = describing.descriptions(described.density, cache.keep(new))
    return special.softmax(found.form.logits(numpy_ops, descriptions), axis=1), found


def last_summary(backbone: PatchBackbone) -> slice:
    """Say where the last stage's class token and mean patch lie, in features or a description."""
    return slice(sum(backbone.widths[:-1]), sum(backbone.widths))
