"""How a run builds the DGDN for each kind of target, and how long it trains it.

Keras is loaded only when a model is built.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from keras_dgdn.data.images import UNLABELED, ImageSet
from keras_dgdn.judging import health
from keras_dgdn.targets.normal import own_class
from keras_dgdn.training import sizing
from keras_dgdn.training.recipes import Recipe

if TYPE_CHECKING:
    from keras_dgdn.models.image_vae import ImageVAE


class Plan:
    """A plan holds no state. This one serves the kinds that have no DGDN."""

    def default_recipe(self, backbone: bool) -> Recipe:
        """Give the recipe of a model that is given none."""
        return Recipe.default(backbone=backbone)

    def steps(self, model: "ImageVAE", data: ImageSet) -> int:
        """Give the length of a run that is given none."""
        return sizing.steps(len(data.train.y), model.usual_batch_size, model.recipe.steps)

    def keeps_best(self, model: "ImageVAE", data: ImageSet) -> bool:
        """Say whether the run ends on the weights that validated best, and not on the last."""
        return True

    def build(self, data: ImageSet, earlier: "ImageVAE | None", **keywords: Any) -> "ImageVAE":
        """Build the untrained model, from the weights of any `earlier` one."""
        raise NotImplementedError


class NormalPlan(Plan):
    """Builds an `ImageVAE`."""

    def build(self, data: ImageSet, earlier: "ImageVAE | None", **keywords: Any) -> "ImageVAE":
        from keras_dgdn.models.image_vae import ImageVAE

        model = ImageVAE(data.image_shape, **keywords)
        model.normal_class = own_class(data)
        return model


class ClassPlan(Plan):
    """Builds a `LabeledVAE`, with one label an image or with several."""

    def steps(self, model: "ImageVAE", data: ImageSet) -> int:
        usual, (x, y, files, *_) = super().steps(model, data), data.train
        model.modelled.adopt(data)
        if model.targets.widen(model.modelled, x, y, model.recipe, files.grouping()) is not y:
            return sizing.after_spreading(len(y), model.usual_batch_size, usual)
        # Larger images have smaller batches to save time, so those must not lengthen the run.
        return min(usual, sizing.steps(len(y), Recipe().batch_size, model.recipe.steps))

    def keeps_best(self, model: "ImageVAE", data: ImageSet) -> bool:
        """Accuracy would favour the weights that never predict a rare class."""
        return not health.rare_in(data)

    def build(self, data: ImageSet, earlier: "ImageVAE | None", **keywords: Any) -> "ImageVAE":
        from keras_dgdn.models.labeled_vae import LabeledVAE

        keywords["multi_label"], shape = data.train.tags is not None, data.image_shape
        if earlier is None:
            return LabeledVAE(shape, data.class_names, **keywords)
        return LabeledVAE.from_model(earlier, data.class_names, image_shape=shape, **keywords)


def _borrows(model: "ImageVAE", data: ImageSet) -> bool:
    from keras_dgdn.training import borrowing

    count = model.recipe.borrowed if model.backbone and not model.two_step else 0
    return borrowing.applies(int(np.sum(data.train.y != UNLABELED)), len(data.train.y), count)


class CaptionPlan(Plan):
    """Builds a `CaptioningVAE`."""

    def default_recipe(self, backbone: bool) -> Recipe:
        return Recipe.default(captions=True, backbone=backbone)

    def steps(self, model: "ImageVAE", data: ImageSet) -> int:
        recipe, known = model.recipe, data.train.y != UNLABELED
        return sizing.caption_steps(recipe, known, recipe.batch_size, _borrows(model, data))

    def keeps_best(self, model: "ImageVAE", data: ImageSet) -> bool:
        """Borrowed captions vary less than people's, so perplexity does not show what they add."""
        return not _borrows(model, data)

    def build(self, data: ImageSet, earlier: "ImageVAE | None", **keywords: Any) -> "ImageVAE":
        from keras_dgdn.models.captioning_vae import CaptioningVAE
        from keras_dgdn.text import vocabulary

        vocabulary.require_tensorflow_text()
        return CaptioningVAE(data.image_shape, **keywords)
