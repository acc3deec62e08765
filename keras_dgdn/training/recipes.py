"""Recipes: what a model optimizes, and how."""

import dataclasses
from typing import Any

from dgdn_runtime import InputError
from keras_dgdn.training import recipe_fields as groups

_CHOICES = {
    "networks": ("default", "paper"),
    "pooling": ("activation", "mlp", "max"),
    "pixels": ("gaussian", "bernoulli"),
    "inference": ("mode", "mean"),
    "estimator": ("straight_through", "nvil", "nvil_scaled"),
    "schedule": ("cosine", "constant"),
}
_POSITIVE = (
    "pool_scale",
    "code_deviation",
    "gamma",
    "precision",
    "contrast_temperature",
    "bound_every",
    "batch_size",
    "image_batch_size",
    "learning_rate",
    "caption_units",
    "word_size",
    "beam",
    "feature_side",
)
_NOT_NEGATIVE = (
    "draws",
    "mlp_scale",
    "bound_weight",
    "softmax_weight",
    "consistency_weight",
    "latent_label_weight",
    "contrast_weight",
    "augment_strength",
    "bag_weight",
    "muon",
    "weight_decay",
    "length_power",
    "repeat_penalty",
    "neighbours",
    "caption_passes",
    "borrowed",
)
# How the default differs from that of a classifier on pixels.
_ANY_CAPTIONS: dict[str, Any] = {
    "code_size": 256,
    "batch_size": 32,
    "labeled_share": 0.75,
    "steps": 6000,
    "learning_rate": 2e-3,
    "weight_decay": 0.1,
    "feature_side": 6,
}
_CAPTIONS_FROM_SCRATCH: dict[str, Any] = {
    "bound_weight": 0.01,
    "bag_weight": 1.0,
    "caption_units": 256,
    "word_size": 128,
    "dropout": 0.2,
    "caption_passes": 16,
}
_ANY_BACKBONE: dict[str, Any] = {
    "muon": 0.0,
    "learned_prior": False,
    "mask": 0.0,
    "latent_label_weight": 0.0,
}
_OTHERS_ON_A_BACKBONE: dict[str, Any] = _ANY_BACKBONE | {
    "patches": True,
    "steps": 0,
    "learning_rate": 1e-3,
    "teacher_decay": 0.0,
}
_CAPTIONS_ON_A_BACKBONE: dict[str, Any] = _ANY_BACKBONE | {"feature_dropout": 0.2}
# How a classifier's default differs from scratch, on images of more than 40 pixels.
LARGER_IMAGES: dict[str, Any] = {"batch_size": 48, "augment_strength": 0.5, "mask": 0.0}
# How the default of a model with labels or captions differs, where its `augment` is "none".
UNDISTORTED: dict[str, Any] = {"mask": 0.0}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Recipe(
    groups.CaptionFields,
    groups.BackboneFields,
    groups.RunFields,
    groups.UnlabeledFields,
    groups.LabelFields,
    groups.DecoderFields,
    groups.NetworkFields,
):
    """A way to build and train a DGDN.

    `Recipe(steps=2000)` changes the fields that it names. A model takes the others from its own
    default, which differs for captions and on a backbone, and keeps the result as `model.recipe`.
    `Recipe.default(…)` and `Recipe.paper(…)` set every field, and so does `dataclasses.replace`.

    The classes in `keras_dgdn.training.recipe_fields` explain the fields, group by group.

    >>> Recipe(steps=2000).over(Recipe.default(captions=True)).batch_size
    32
    """

    def __new__(cls, **given: Any) -> "Recipe":
        recipe = super().__new__(cls)
        vars(recipe)["_named"] = frozenset(given)
        return recipe

    def __post_init__(self) -> None:
        def expect(holds: bool, name: str, wanted: str) -> None:
            if not holds:
                value = getattr(self, name)
                raise ValueError(f"Expected the recipe's `{name}` to be {wanted}. Found: {value!r}")

        for name, choices in _CHOICES.items():
            expect(getattr(self, name) in choices, name, f"one of {choices}")
        for name in _POSITIVE:
            expect(getattr(self, name) > 0, name, "positive")
        for name in _NOT_NEGATIVE:
            expect(getattr(self, name) >= 0, name, "0 or more")
        for name in ("labeled_share", "threshold"):
            expect(0 < getattr(self, name) < 1, name, "between 0 and 1")
        for name in ("teacher_decay", "mask", "dropout", "feature_dropout", "rare_share"):
            expect(0 <= getattr(self, name) < 1, name, "from 0 to below 1")
        expect(self.steps >= 0, "steps", "0 or more")
        expect((self.label_weight or 0) >= 0, "label_weight", "0 or more, or None")
        expect("nvil" not in self.estimator or self.bound_every == 1, "bound_every", "1 with NVIL")

    @property
    def named(self) -> frozenset[str]:
        """The fields that were given, and that a model therefore takes from this recipe."""
        return vars(self)["_named"]

    def over(self, default: "Recipe") -> "Recipe":
        """The whole recipe that has the fields which this one names, and `default`'s others."""
        return dataclasses.replace(default, **{name: getattr(self, name) for name in self.named})

    @classmethod
    def default(cls, *, captions: bool = False, backbone: bool = False, **changes: Any) -> "Recipe":
        """The default of a model with or without captions and a backbone, but for `changes`."""
        usual = {
            (False, False): {},
            (False, True): _OTHERS_ON_A_BACKBONE,
            (True, False): _ANY_CAPTIONS | _CAPTIONS_FROM_SCRATCH,
            (True, True): _ANY_CAPTIONS | _CAPTIONS_ON_A_BACKBONE,
        }[bool(captions), bool(backbone)]
        return cls(**dataclasses.asdict(cls()) | usual | changes)

    @classmethod
    def paper(cls, **changes: Any) -> "Recipe":
        """Equations 1 to 11 and section 5 as printed, but for `changes`."""
        printed = cls.default(
            networks="paper",
            activation="linear",
            normalization=False,
            code_size=None,
            pooling="mlp",
            learned_prior=False,
            mask=0.0,
            draws=50,
            estimator="nvil",
            bound_weight=1.0,
            bound_every=1,
            latent_label_weight=0.0,
            label_weight=None,
            softmax_weight=0.0,
            consistency_weight=0.0,
            augment="none",
            batch_size=64,
            image_batch_size=64,
            labeled_share=0.5,
            steps=20_000,
            learning_rate=2e-4,
            muon=0.0,
            schedule="constant",
            weight_decay=0.0,
            neighbours=0,
            caption_units=512,
            word_size=300,
            dropout=0.0,
            code_every_step=False,
            attention=False,
            tie_words=False,
            pack=False,
            caption_passes=0,
            beam=1,
            length_power=0.0,
            repeat_penalty=0.0,
            textures=False,
            rare_share=0.0,
            top_activation=False,
        )
        return dataclasses.replace(printed, **changes)


def get_recipe(recipe: str | Recipe | None, default: Recipe) -> Recipe:
    """The whole recipe that a model's `recipe` argument stands for, given the model's default."""
    named = {"default": default, "paper": Recipe.paper(), "vae-d": Recipe.paper(pooling="max")}
    if isinstance(recipe, Recipe):
        if not ((whole := recipe.over(default)).steps or whole.patches):
            raise InputError("Expected the recipe's `steps` to be positive. Found: 0")
        return whole
    if recipe is None or (isinstance(recipe, str) and recipe in named):
        return named[recipe or "default"]
    raise InputError(f"Expected `recipe` to be a Recipe or one of {list(named)}. Found: {recipe!r}")


def require_patches(recipe: Recipe) -> None:
    """Refuse a recipe that a new classifier or model of images alone cannot have on a backbone."""
    if not recipe.patches:
        raise InputError(
            "Expected the default recipe on a backbone, where only a captioner can do without "
            "`patches`. Leave out the recipe, or train from scratch to use this one."
        )
