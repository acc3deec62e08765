"""What a model learns beside the images: nothing, labels or captions."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from dgdn_runtime import InputError
from dgdn_runtime.preprocessing import Shape
from keras_dgdn.data.folds import Folds
from keras_dgdn.data.images import UNLABELED, Grouping, ImageSet, Split, is_labeled
from keras_dgdn.learning.weights import Given, balancing
from keras_dgdn.models import architectures
from keras_dgdn.models.modelled import Modelled
from keras_dgdn.text import vocabulary
from keras_dgdn.training import borrowing, captions, datasets, labels, sizing
from keras_dgdn.training.batches import TargetRows
from keras_dgdn.training.recipes import LARGER_IMAGES, UNDISTORTED, Recipe


class Targets:
    """Checks what a caller passes as `y`, and lays it out for the loss. This base takes none.

    Attributes:
        are_captions: Whether the model takes a captioner's defaults and gentler distortions.
        are_tags: Whether an image may have several labels.
        head_alone: Whether only the head is trained, so that images without a target are idle.
    """

    are_captions = are_tags = False
    head_alone = False

    def default_recipe(self, shape: Shape, backbone: bool, undistorted: bool) -> Recipe:
        """The recipe of a model that is given none. `undistorted` stands for `augment="none"`."""
        changes = UNDISTORTED if undistorted and self.are_captions else {}
        return Recipe.default(captions=self.are_captions, backbone=backbone, **changes)

    def network(self, recipe: Recipe, shape: Shape) -> str:
        """The architecture for pixels of this shape, where a model is given none."""
        return architectures.choose(recipe.networks, shape)

    def usual_steps(self, recipe: Recipe, known: np.ndarray, batch_size: int, wider: bool) -> int:
        """The length of a `fit` that is given none. With `wider`, others got targets too."""
        return recipe.steps

    def check(self, y: Any, images: int) -> np.ndarray | None:
        """An array with each image's target, or None if the model has no use for them."""
        return None

    def of_split(self, data: ImageSet, split: Split) -> np.ndarray | None:
        """A split's targets, as `check` gives them."""
        return None

    def learn(self, y: np.ndarray) -> np.ndarray:
        """Take note of the training images' targets, and say which images have one."""
        return y != UNLABELED

    def widen(
        self,
        modelled: Modelled,
        inputs: Any,
        y: np.ndarray,
        recipe: Recipe,
        grouping: Grouping | None,
    ) -> np.ndarray:
        """`y`, with any targets that can be read off the training inputs."""
        return y

    def check_weights(self, by_class: Any, by_image: Any, images: int) -> Given | None:
        """The `class_weight` and `sample_weight` of a call to `fit`, if it has either."""
        if by_class is not None or by_image is not None:
            raise InputError(
                "Expected no `class_weight` or `sample_weight` for a model without classes."
            )
        return None

    def weights(self, y: Any, recipe: Recipe, given: Given | None = None) -> np.ndarray | None:
        """How much each labeled image counts, or None if all count the same."""
        return None

    def rows(self, y: np.ndarray) -> TargetRows:
        """A function that gives the loss the targets of some rows."""
        return lambda rows, step: y[rows]

    def for_dataset(self, data: Any, learn: bool = False) -> Any:
        """The dataset with targets as the loss takes them. With `learn`, it is for training."""
        return data

    def of_batch(self, y: Any, images: int) -> np.ndarray | None:
        """For a batch of such a dataset, a number for each image: -1 where it has no target."""
        return self.check(y, images)


class Labels(Targets):
    """A class number for each image, or -1."""

    def __init__(self, class_names: Sequence[str], head: str) -> None:
        self.class_names, self.head = tuple(class_names), head

    def default_recipe(self, shape: Shape, backbone: bool, undistorted: bool) -> Recipe:
        larger = not backbone and max(shape[:2]) > architectures.TINY_SIDE
        changes = (LARGER_IMAGES if larger else {}) | (UNDISTORTED if undistorted else {})
        return Recipe.default(backbone=backbone, places=not backbone, **changes)

    def network(self, recipe: Recipe, shape: Shape) -> str:
        choose = architectures.for_labels if recipe.code_size else architectures.choose
        return choose(recipe.networks, shape)

    def check(self, y: Any, images: int) -> np.ndarray:
        return labels.check_labels(y, images, len(self.class_names))

    def _places(self, data: ImageSet, split: Split) -> list[int]:
        """The model's number for each class of the images."""
        if split.captions is not None:
            raise InputError("Expected images with labels. Found captions: use a CaptioningVAE.")
        if self.are_tags != (split.tags is not None):
            raise InputError("Expected the same `multi_label` for `read_images` and the model.")
        places = {name: number for number, name in enumerate(self.class_names)}
        if unknown := [name for name in data.class_names if name not in places]:
            raise InputError(
                f"Expected labels among the model's classes, {list(self.class_names[:20])}. Found: "
                f"{unknown[0]!r}. Build the model with the images' `class_names`."
            )
        return [places[name] for name in data.class_names]

    def of_split(self, data: ImageSet, split: Split) -> np.ndarray:
        return np.array([*self._places(data, split), UNLABELED])[split.y]

    def learn(self, y: np.ndarray) -> np.ndarray:
        labels.require_some(y)
        return is_labeled(y)

    def widen(
        self,
        modelled: Modelled,
        inputs: Any,
        y: np.ndarray,
        recipe: Recipe,
        grouping: Grouping | None,
    ) -> np.ndarray:
        return modelled.more_labels(inputs, y, recipe, Folds.of(y, grouping))

    def check_weights(self, by_class: Any, by_image: Any, images: int) -> Given | None:
        if by_class is None and by_image is None:
            return None
        return Given.check(by_class, by_image, self.class_names, images)

    def weights(self, y: Any, recipe: Recipe, given: Given | None = None) -> np.ndarray | None:
        return given.of(y) if given else balancing(y, recipe.rare_share)


class TagRows(Labels):
    """For each image, a row with 1, 0 or -1 for each class."""

    are_tags = True
    widen, weights = Targets.widen, Targets.weights

    def check(self, y: Any, images: int) -> np.ndarray:
        return labels.check_tags(y, images, len(self.class_names))

    def of_split(self, data: ImageSet, split: Split) -> np.ndarray:
        found = np.full((len(split.y), len(self.class_names)), UNLABELED, "int32")
        found[:, self._places(data, split)] = split.tags
        return found

    def check_weights(self, by_class: Any, by_image: Any, images: int) -> None:
        if by_class is not None or by_image is not None:
            raise InputError(
                "Expected no `class_weight` or `sample_weight` with `multi_label`. To find more of "
                "a class, call `set_thresholds` with a `recall` for it."
            )


class CaptionLists(Targets):
    """A list of captions for each image, and the vocabulary that turns them into numbers.

    Attributes:
        words: The vocabulary, the most common word first. It is empty until captions are learned.
        longest: The number of words in the longest training caption.
    """

    are_captions = True

    def __init__(self, cell: str, two_step: bool) -> None:
        self.cell, self.head_alone, self.longest = cell, two_step, 0
        self.words: tuple[str, ...] = ()

    def attach(self, recipe: Recipe, seed: int, on_words: Callable[[Sequence[str]], None]) -> None:
        """Take a model's settings, and the function that builds its head for a vocabulary."""
        self._pack, self._seed, self._on_words = recipe.pack, seed, on_words

    def set_words(self, words: Sequence[str], longest: int) -> None:
        """Fix the vocabulary."""
        self.words, self.longest = tuple(words), longest
        self._on_words(words)

    def require_words(self) -> None:
        """Refuse a model that has seen no captions."""
        if not self.words:
            raise InputError(
                "Expected a trained model. Found one without a vocabulary: call `fit`."
            )

    def network(self, recipe: Recipe, shape: Shape) -> str:
        return architectures.for_captions(recipe.networks, shape)

    def usual_steps(self, recipe: Recipe, known: np.ndarray, batch_size: int, wider: bool) -> int:
        return sizing.caption_steps(recipe, known, batch_size, wider)

    def check(self, y: Any, images: int) -> np.ndarray:
        return captions.check_captions(y, images)

    def of_split(self, data: ImageSet, split: Split) -> np.ndarray:
        if split.captions is None:
            raise InputError("Expected images with captions. Read them with `captions=`.")
        return self.check(split.captions, len(split.x))

    def learn(self, y: Iterable[Sequence[str]]) -> np.ndarray:
        """The first captions that a model trains on make its vocabulary."""
        vocabulary.require_tensorflow_text()
        texts = [text for each in y for text in each]
        captions.require_some(texts)
        if not self.words:
            self.set_words(vocabulary.build(texts), max(map(len, vocabulary.tokenize(texts))))
        return np.array([bool(each) for each in y])

    def widen(
        self,
        modelled: Modelled,
        inputs: Any,
        y: np.ndarray,
        recipe: Recipe,
        grouping: Grouping | None,
    ) -> np.ndarray:
        return modelled.more_captions(inputs, y, recipe)

    def weights(self, y: Any, recipe: Recipe, given: Given | None = None) -> np.ndarray | None:
        return borrowing.weights(y) if y.dtype == object else None

    def rows(self, y: np.ndarray) -> TargetRows:
        self.require_words()
        return captions.CaptionRows(y, self.words, self.longest + 1, self._pack, self._seed)

    def for_dataset(self, data: Any, learn: bool = False) -> Any:
        def checked(batch: datasets.Batch) -> np.ndarray:
            self.check_weights(None, batch.weights, len(batch.x))
            return captions.check_captions(batch.y, len(batch.x), padded=True)

        def encode(y: Any, images: int, step: int) -> np.ndarray:
            rows = self.rows(captions.check_captions(y, images, padded=True))
            return rows(np.arange(images), step)

        if learn and not self.words:
            count = datasets.count_batches(data) or datasets.ENDLESS
            self.learn(np.concatenate(datasets.peek(data, count, checked)))
        self.require_words()
        datasets.peek(data, 1, checked)
        return datasets.map_captions(data, encode, self.longest + 1)

    def of_batch(self, y: Any, images: int) -> np.ndarray:
        return np.asarray(y)[:, 0]
