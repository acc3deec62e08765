"""Recipes: what a model optimizes, and how."""

import dataclasses
from typing import Any

_CHOICES = {
    "networks": ("default", "paper"),
    "pooling": ("activation", "mlp", "max"),
    "pixels": ("gaussian", "bernoulli"),
    "inference": ("mode", "mean"),
    "estimator": ("straight_through", "nvil"),
    "schedule": ("cosine", "constant"),
}
_POSITIVE = (
    "pool_scale",
    "gamma",
    "precision",
    "contrast_temperature",
    "bound_every",
    "batch_size",
    "image_batch_size",
    "steps",
    "learning_rate",
    "caption_units",
    "word_size",
    "beam",
    "feature_side",
)
_NOT_NEGATIVE = (
    "draws",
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
)
# How the default changes for any captioner, for one from scratch, and on a backbone.
_CAPTIONS: dict[str, Any] = {
    "code_size": 256,
    "batch_size": 32,
    "labeled_share": 0.75,
    "steps": 6000,
    "learning_rate": 2e-3,
    "weight_decay": 0.1,
    "feature_side": 6,
}
_SCRATCH: dict[str, Any] = {
    "bound_weight": 0.01,
    "bag_weight": 1.0,
    "caption_units": 256,
    "word_size": 128,
    "dropout": 0.2,
    "caption_passes": 16,
}
_FEATURES: dict[str, Any] = {
    "muon": 0.0,
    "learned_prior": False,
    "mask": 0.0,
    "latent_label_weight": 0.0,
}
_BACKBONE: dict[str, Any] = _FEATURES | {"steps": 500, "learning_rate": 1e-3}
_BOTH: dict[str, Any] = _FEATURES | {"feature_dropout": 0.2}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Recipe:
    """A way to build and train a DGDN. `Recipe()` is the default, `Recipe.paper()` the paper's.

    The default differs for captions and on a backbone: see `Recipe.default`.

    The loss is `bound_weight` times minus the bound of equation 10, plus `label_weight` times the
    number of pixel values times each of the other terms.

    Attributes:
        networks: Whose table of networks picks one for the image's shape, and whose initial
            weights the caption head has.
        activation: The Keras activation after each convolution.
        normalization: Whether the encoder has batch normalization.
        code_size: The code's size, or None for the paper's MLP per top channel.
        pooling: The switches' logits, `"activation"` or `"mlp"`; or `"max"` for VAE-d, which has
            max pooling, unpooling to a fixed place, and no switches.
        pool_scale: `"activation"` logits are the activations times this. It is not learned: the
            bound alone would shrink it until the switches were uniform.
        learned_prior: Whether the switches' prior is learned from the layer above, and samples and
            likelihoods use a mixture fitted to the codes. Otherwise they are uniform and N(0, I).
        pixels: `"gaussian"`, or `"bernoulli"` for images in black and white.
        mask: For the bound, parts of an image with up to this share of its side are hidden from
            the encoder, and the decoder must still give them.
        inference: What a pass without draws takes: the most likely switches or their mean.
        draws: How many fixed draws a prediction averages. With 0 it is one pass without noise.
        gamma: The SVM's γ.
        precision: Where the precision of pixels, on a scale of 0 to 1, starts.
        estimator: The switches' gradient.
        bound_weight: The weight of the bound. With 0, a model with a head leaves its decoder idle.
        bound_every: Beside any other term, the bound is taken on one image in so many.
        latent_label_weight: The bound takes an unlabeled image's class as latent, with the
            prediction for the whole image as its posterior. This is that KL term's weight, beside
            1 for the label term.
        label_weight: Nats per pixel value. None is the paper's ξ = pixels / (classes × ρ), or
            pixels / (words × ρ) for each caption.
        softmax_weight: The weight of the softmax's cross-entropy, beside 1 for the label term. The
            hinge alone learns slowly while no class is more likely than not.
        consistency_weight: The weight of the consistency term, beside 1 for the label term.
        threshold: How sure a prediction must be to become the target of a distorted copy.
        teacher_decay: That prediction comes from a running average of the weights, which keeps this
            share of itself at each step. With 0 it comes from the model as it is.
        contrast_weight: In a model of images alone, the weight of a term that matches each
            distorted copy's code to its own image's, among the batch's. Codes then sort by class.
        contrast_temperature: That term divides the codes' cosines by this.
        augment: The augmentation of a model that is given none, if it has more than the bound.
        augment_strength: How far a named augmentation goes. Below 1 suits a run that sees each
            labeled image only a few times.
        batch_size: Images in a step, labeled and unlabeled together.
        image_batch_size: The same for a model with the bound alone, which decodes every one.
        labeled_share: The labeled share of a batch, the paper's ρ.
        steps: The length of a run that is given no `epochs`.
        learning_rate: Adam's learning rate, at its peak.
        muon: The size of Muon's steps for the encoder's filters, beside the learning rate. With 0
            they follow Adam.
        schedule: `"cosine"` warms up and then decays to zero over the run.
        weight_decay: Decoupled weight decay on the kernels.
        feature_side: On a backbone, the places along each side of the map that is modelled, up to
            6. A backbone of few channels keeps more.
        feature_dropout: On a backbone, the share of channels that augmentation blanks.
        neighbours: On a backbone, labels first spread to images on whose class this many nearest
            neighbours agree. With 0 they do not.
        caption_units: The width of the caption head's state.
        word_size: The width of its word vectors.
        dropout: The share of the code, the word vectors and the states that training blanks.
        code_every_step: Whether the code reaches every word's gates, and not only the first state.
        attention: Whether each word also reads the encoder's top map.
        tie_words: Whether the word vectors also give the next word's logits.
        bag_weight: The weight of a term that predicts a caption's words from the code alone, in
            any order, beside 1 for the caption term.
        pack: Whether a step takes as many of an image's captions as fit a row, rather than one.
        caption_passes: A run that is given no length ends after this many passes over the captioned
            images, if that is sooner than `steps`. With 0 it does not.
        beam: How many hypotheses the search for a caption keeps.
        length_power: The search ends by dividing each log-probability by the length to this power.
        repeat_penalty: The search takes this from a word's log-probability for each earlier use.
    """

    networks: str = "default"
    activation: str = "relu"
    normalization: bool = True
    code_size: int | None = 64
    pooling: str = "activation"
    pool_scale: float = 100.0
    learned_prior: bool = True
    pixels: str = "gaussian"
    mask: float = 0.6
    inference: str = "mode"
    draws: int = 0
    gamma: float = 1.0
    precision: float = 10.0
    estimator: str = "straight_through"
    bound_weight: float = 0.1
    bound_every: int = 8
    latent_label_weight: float = 1.0
    label_weight: float | None = 1.0
    softmax_weight: float = 4.0
    consistency_weight: float = 10.0
    threshold: float = 0.6
    teacher_decay: float = 0.98
    contrast_weight: float = 0.0
    contrast_temperature: float = 0.3
    augment: str = "upright"
    augment_strength: float = 1.0
    batch_size: int = 96
    image_batch_size: int = 32
    labeled_share: float = 0.25
    steps: int = 4000
    learning_rate: float = 3e-3
    muon: float = 0.4
    schedule: str = "cosine"
    weight_decay: float = 0.3
    feature_side: int = 2
    feature_dropout: float = 0.3
    neighbours: int = 10
    caption_units: int = 384
    word_size: int = 256
    dropout: float = 0.3
    code_every_step: bool = True
    attention: bool = True
    tie_words: bool = True
    bag_weight: float = 0.0
    pack: bool = True
    caption_passes: int = 12
    beam: int = 5
    length_power: float = 0.7
    repeat_penalty: float = 0.5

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
        for name in ("teacher_decay", "mask", "dropout", "feature_dropout"):
            expect(0 <= getattr(self, name) < 1, name, "from 0 to below 1")
        expect((self.label_weight or 0) >= 0, "label_weight", "0 or more, or None")
        expect(self.estimator != "nvil" or self.bound_every == 1, "bound_every", "1 with NVIL")

    @classmethod
    def default(cls, *, captions: bool = False, backbone: bool = False, **changes: Any) -> "Recipe":
        """The default of a model with or without captions and a backbone, but for `changes`."""
        if captions:
            return cls(**_CAPTIONS | (_BOTH if backbone else _SCRATCH) | changes)
        return cls(**(_BACKBONE if backbone else {}) | changes)

    @classmethod
    def paper(cls, **changes: Any) -> "Recipe":
        """Equations 1 to 11 and section 5 as printed, but for `changes`."""
        printed = cls(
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
        )
        return dataclasses.replace(printed, **changes)


def get_recipe(recipe: str | Recipe | None, captions: bool, backbone: bool) -> Recipe:
    """The recipe that a model's `recipe` argument names."""
    default = Recipe.default(captions=captions, backbone=backbone)
    named = {"default": default, "paper": Recipe.paper(), "vae-d": Recipe.paper(pooling="max")}
    if isinstance(recipe, Recipe):
        return recipe
    if recipe is None or (isinstance(recipe, str) and recipe in named):
        return named[recipe or "default"]
    raise ValueError(f"Expected `recipe` to be a Recipe or one of {list(named)}. Found: {recipe!r}")
