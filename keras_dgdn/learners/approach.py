"""Whether a run builds on a backbone, and which of its flags then mean something."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import TYPE_CHECKING

from dgdn_runtime import InputError
from keras_dgdn.checks import refuse_idle
from keras_dgdn.data import pixels
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.features.sources import USUAL, BackboneError
from keras_dgdn.kinds import Kind
from keras_dgdn.models.architectures import TINY_SIDE
from keras_dgdn.options import Options, flag
from keras_dgdn.training.recipes import get_recipe, require_patches

if TYPE_CHECKING:
    from keras_dgdn.models.image_vae import ImageVAE

USUAL_BACKBONE, NO_BACKBONE = USUAL, "none"
# These shape a network or its gradient steps, of which a model in closed form has none.
_OF_A_NETWORK, _LENGTHS = ("architecture", "augment", "head"), ("steps", "minutes")


def backbone_for(catalogue: Catalogue, options: Options) -> object:
    """Give the backbone that was asked for, or the usual one unless the images are tiny."""
    if options.backbone is not None:
        return None if options.backbone == NO_BACKBONE else options.backbone
    large = (options.size or pixels.usual_longer_side(catalogue)) > TINY_SIDE
    return USUAL_BACKBONE if large or catalogue.target else None


@contextlib.contextmanager
def naming_the_ways_on() -> Iterator[None]:
    """Let the message for a backbone that cannot be fetched also say how to do without one."""
    try:
        yield
    except BackboneError as error:
        raise InputError(
            f"{error} Or pass `--backbone none` to do without one, which is far less accurate."
        ) from None


def _for_scratch(catalogue: Catalogue, options: Options) -> list[str]:
    """The flags given that make sense only from scratch. A captioner always takes steps."""
    names = [*options.given(*_OF_A_NETWORK, *(() if catalogue.has_captions else _LENGTHS))]
    return [*map(flag, names), *["--recipe"] * (options.recipe not in (None, "default"))]


def settle(
    catalogue: Catalogue, options: Options, kind: Kind, earlier: "ImageVAE | None"
) -> Options:
    """Give the options their `backbone`, which is None from scratch, and say if they are `solved`.

    A choice that the user did not spell out is noted in the catalogue.
    """
    if earlier:
        if options.backbone == NO_BACKBONE and earlier.backbone:
            raise InputError("Expected no `--backbone none`: the model of --start-from has one.")
        backbone: object = earlier.backbone
    elif (backbone := backbone_for(catalogue, options)) is not None and options.backbone is None:
        note = f"The model is built on {backbone}."
        note += " With `--backbone none` it trains from scratch." * (not catalogue.target)
        if flags := _for_scratch(catalogue, options):
            note = (
                f"The model trains from scratch, because of {' and '.join(flags)}. Without that it "
                f"would be built on {backbone}, which is usually far more accurate."
            )
            backbone = None
        catalogue.notes.add("backbone", note)
    recipe = get_recipe(options.recipe, kind.plan.default_recipe(backbone is not None))
    solved = backbone is not None and recipe.patches
    if backbone is not None and not (catalogue.has_captions or options.resumes_older_run):
        require_patches(recipe)
        if (idle := options.given(*_OF_A_NETWORK)) and not (
            options.given(*_LENGTHS) or recipe.steps
        ):
            raise InputError(
                f"Expected no {' or '.join(map(flag, idle))} on a backbone, where the model is "
                "solved in closed form. Leave it out, or pass `--backbone none` to train a network."
            )
    if backbone is not None and not options.resumes_older_run:
        where = "on a backbone, which sees each image once and as it is"
        refuse_idle(options.augment in ("photo", "overhead"), f"--augment {options.augment}", where)
    return dataclasses.replace(options, backbone=backbone, solved=solved)
