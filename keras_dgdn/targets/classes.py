"""One class for each image."""

from collections.abc import Sequence

import numpy as np

from dgdn_runtime import InputError
from keras_dgdn.data import pixels
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.images import ImageSet
from keras_dgdn.data.names import class_key as key
from keras_dgdn.options import Options
from keras_dgdn.targets import roles
from keras_dgdn.targets.target import Target

# With more labels than this, a fifth of them is enough to set thresholds by.
_FEW_LABELS = 1000
# A model of so few pixels in all takes about a minute, so three more are trained without asking.
_QUICK_PIXELS = 1000 * 32 * 32


def match_classes(
    catalogue: Catalogue, names: Sequence[str], numbers: Sequence[int]
) -> dict[int, str]:
    """Give the model's name for each of these classes of the catalogue."""
    known = {key(name): name for name in names}
    # An array's bare numbers are positions, unless the model's names are numbers too.
    if catalogue.archive and not all(name.isdecimal() for name in names):
        known = {str(number): name for number, name in enumerate(names)} | known
    labels = {number: catalogue.class_names[number] for number in numbers}
    if unknown := [label for label in labels.values() if key(label) not in known]:
        raise InputError(
            f"Expected the model's classes, {list(names[:20])}, in {catalogue.source}. "
            f"Found: {unknown[0]!r}."
        )
    return {n: label if label in names else known[key(label)] for n, label in labels.items()}


class Classes(Target):
    """The target of a classifier."""

    name, model_is = "classes", "with classes"
    has_classes = True

    def cross_validates(self, catalogue: Catalogue, options: Options) -> bool:
        split = catalogue.one(
            "SELECT count(*) FROM images WHERE split = 'val' AND class >= 0 AND NOT leaked"
        )
        if split or options.validation:
            if options.cross_validate:
                raise InputError("Expected no --cross-validate, since there is a validation split.")
            return False
        if options.cross_validate is not None:
            return options.cross_validate
        query = "SELECT count(*), sum(class >= 0) FROM images WHERE split = 'train'"
        images, labels = catalogue.db.execute(query).fetchone()
        if options.compare and not catalogue.one(
            "SELECT count(*) FROM images WHERE split = 'test'"
        ):
            return False  # The two models are compared on the same held-out images.
        promised = options.recall or options.max_error
        if options.solved or (promised and (labels or 0) <= _FEW_LABELS):
            return True
        side = max(pixels.typical_shape(catalogue)[:2])
        quick = side <= 32 and images * side**2 <= _QUICK_PIXELS and not options.size
        return quick and (options.steps, options.minutes, options.validation) == (None,) * 3

    def good_rows(self, data: ImageSet) -> np.ndarray:
        good = roles.good_class(data.class_names, data.train.labels)
        return np.flatnonzero([] if good is None else data.train.y == good)

    def refusal(self, data: ImageSet) -> str | None:
        present = [data.class_names[n] for n in sorted(set(data.train.y[data.train.labeled()]))]
        if not present:
            return (
                "Expected labels: a folder for each class, a table with --labels, y in an .npz "
                f"file, or else --captions. Found {len(data.train.y):,} images to train on, and "
                "none has a label."
            )
        if len(present) < 2:
            return (
                f"Expected labeled images of two or more classes. Found only {present[0]!r}. To "
                "model its images alone, leave out --head, --compare and --start-from."
            )
        return None

    def introduce(self, data: ImageSet) -> str:
        labeled, classes = len(data.train.labeled()), len(data.class_names)
        return f"{labeled:,} of them are labeled, in {classes:,} classes."

    def truth(self, catalogue: Catalogue, images: Sequence[int], names: list[str]) -> np.ndarray:
        """Give the labels of the catalogue's images with these ids, in a model's classes."""
        own = [catalogue.one("SELECT class FROM images WHERE id = ?", image) for image in images]
        matched = match_classes(catalogue, names, sorted(set(own)))
        numbers = {number: names.index(name) for number, name in matched.items()}
        return np.array([numbers[number] for number in own])
