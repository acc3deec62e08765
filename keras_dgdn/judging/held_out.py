"""A classifier's answers for labeled images that it had not learned from."""

import dataclasses

import numpy as np

VALIDATION = "validation"
# A model keeps at most this many answers, and fewer if they would have more values than this.
MOST_IMAGES, MOST_VALUES = 5000, 2**21


@dataclasses.dataclass(frozen=True)
class HeldOut:
    """What estimates and thresholds are made from. A model stores it.

    Attributes:
        probabilities: A row for each image.
        y: The images' labels.
        units: A number for each image, which those of one group share.
        rows: Each image's place among the training images, or among the validation images.
        method: How the images were kept from the model.
    """

    probabilities: np.ndarray
    y: np.ndarray
    units: np.ndarray
    rows: np.ndarray
    method: str

    def thinned(self) -> "HeldOut":
        """A fixed sample that is small enough to store."""
        most = min(MOST_IMAGES, MOST_VALUES // self.probabilities.shape[1])
        kept = np.sort(np.random.default_rng(0).permutation(len(self.y))[:most])
        probabilities = self.probabilities[kept].astype("float32")
        return HeldOut(probabilities, self.y[kept], self.units[kept], self.rows[kept], self.method)
