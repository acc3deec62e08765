"""A recipe's fields, in groups by what they serve. The values are those of a classifier on pixels.

The loss is `bound_weight` times minus the bound of equation 10, plus `label_weight` times the
number of pixel values times each of the other terms.
"""

import dataclasses
import math

from keras_dgdn.learning.weights import RARE_SHARE


@dataclasses.dataclass(frozen=True, kw_only=True)
class NetworkFields:
    """How the encoder and the decoder are built, and how a trained encoder answers.

    Attributes:
        networks: Whose table of networks picks one for the image's shape, and whose initial
            weights the caption head has.
        activation: The Keras activation after each convolution.
        top_activation: Whether the top map has it too. In equation 8 it has none.
        normalization: Whether the encoder has batch normalization.
        centre: What the encoder takes from pixels of 0 to 1. With normalization it is always 0.5.
        code_size: The code's size, or None for the paper's MLP per top channel.
        code_deviation: Where the code's noise starts. It must not drown the gaps between images.
        pooling: The switches' logits, `"activation"` or `"mlp"`; or `"max"` for VAE-d, which has
            max pooling, unpooling to a fixed place, and no switches.
        pool_scale: `"activation"` logits are the activations times this. It is not learned: the
            bound alone would shrink it until the switches were uniform.
        mlp_scale: `"mlp"` logits start as this times the tanh of the activations, which is near to
            max pooling. With 0 they start from random weights, and the switches nearly uniform.
        inference: What a pass without draws takes: the most likely switches or their mean.
        draws: How many fixed draws a prediction averages. With 0 it is one pass without noise.
    """

    networks: str = "default"
    activation: str = "relu"
    top_activation: bool = True
    normalization: bool = True
    centre: float = 0.0
    code_size: int | None = 64
    code_deviation: float = math.exp(-2)
    pooling: str = "activation"
    pool_scale: float = 100.0
    mlp_scale: float = 0.0
    inference: str = "mode"
    draws: int = 0


@dataclasses.dataclass(frozen=True, kw_only=True)
class DecoderFields:
    """The generative model, and the variational bound that trains it.

    Attributes:
        learned_prior: Whether the switches' prior is learned from the layer above, and samples and
            likelihoods use a mixture fitted to the codes. Otherwise they are uniform and N(0, I).
        pixels: `"gaussian"`, or `"bernoulli"` for images in black and white.
        mask: For the bound, parts of an image with up to this share of its side are hidden from
            the encoder, and the decoder must still give them.
        precision: Where the precision of pixels, on a scale of 0 to 1, starts.
        estimator: How the switches' gradient is estimated: `"straight_through"`, or `"nvil"`,
            which is unbiased. `"nvil_scaled"` divides all that the encoder learns through its
            switches by the signal's deviation, as Mnih and Gregor do.
        bound_weight: The weight of the bound. With 0, a model with a head leaves its decoder idle.
        bound_every: Beside any other term, the bound is taken on one image in so many.
    """

    learned_prior: bool = True
    pixels: str = "gaussian"
    mask: float = 0.6
    precision: float = 10.0
    estimator: str = "straight_through"
    bound_weight: float = 0.1
    bound_every: int = 8


@dataclasses.dataclass(frozen=True, kw_only=True)
class LabelFields:
    """How much the given labels count.

    Attributes:
        gamma: The SVM's γ.
        label_weight: Nats per pixel value. None is the paper's ξ = pixels / (classes × ρ), or
            pixels / (words × ρ) for each caption.
        softmax_weight: The weight of the softmax's cross-entropy, beside 1 for the label term. The
            hinge alone learns slowly while no class is more likely than not.
        rare_share: A rare class's images count more, until the class counts this share as much as
            the largest. With 0, or with weights given to `fit`, they do not.
        places: Whether a linear classifier of what lies at each place answers beside the network.
            The labels decide how much each counts. It needs one label an image, and no backbone.
    """

    gamma: float = 1.0
    label_weight: float | None = 1.0
    softmax_weight: float = 4.0
    rare_share: float = RARE_SHARE
    places: bool = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class UnlabeledFields:
    """What is learned from unlabeled images and from distorted copies.

    Attributes:
        neighbours: Labels first spread to images on whose class this many nearest neighbours
            agree. With 0 they do not.
        textures: Whether they do so from scratch, by statistics of the images' texture, where
            those find the given labels again. A run that is given no length is then shorter.
        consistency_weight: The weight of the consistency term, beside 1 for the label term.
        threshold: How sure a prediction must be to become the target of a distorted copy.
        teacher_decay: That prediction comes from a running average of the weights, which keeps this
            share of itself at each step. With 0 it comes from the model as it is.
        latent_label_weight: The bound takes an unlabeled image's class as latent, with the
            prediction for the whole image as its posterior. This is that KL term's weight, beside
            1 for the label term.
        contrast_weight: In a model of images alone, the weight of a term that matches each
            distorted copy's code to its own image's, among the batch's. Codes then sort by class.
        contrast_temperature: That term divides the codes' cosines by this.
        augment: The augmentation of a model that is given none, if it has more than the bound.
        augment_strength: How far a named augmentation goes. Below 1 suits a run that sees each
            labeled image only a few times.
    """

    neighbours: int = 10
    textures: bool = True
    consistency_weight: float = 10.0
    threshold: float = 0.6
    teacher_decay: float = 0.98
    latent_label_weight: float = 1.0
    contrast_weight: float = 0.0
    contrast_temperature: float = 0.3
    augment: str = "upright"
    augment_strength: float = 1.0


@dataclasses.dataclass(frozen=True, kw_only=True)
class RunFields:
    """The batches, the length of a run, and the optimizer.

    Attributes:
        batch_size: Images in a step, labeled and unlabeled together.
        image_batch_size: The same for a model with the bound alone, which decodes every one.
        labeled_share: The labeled share of a batch, the paper's ρ.
        steps: The length of a run that is given no `epochs`. A model in closed form needs none.
        learning_rate: Adam's learning rate, at its peak.
        muon: The size of Muon's steps for the encoder's filters, beside the learning rate. With 0
            they follow Adam.
        schedule: `"cosine"` warms up and then decays to zero over the run. Otherwise `"constant"`.
        weight_decay: Decoupled weight decay on the kernels.
    """

    batch_size: int = 96
    image_batch_size: int = 32
    labeled_share: float = 0.25
    steps: int = 4000
    learning_rate: float = 3e-3
    muon: float = 0.4
    schedule: str = "cosine"
    weight_decay: float = 0.3


@dataclasses.dataclass(frozen=True, kw_only=True)
class BackboneFields:
    """What only a model on a backbone uses.

    Attributes:
        patches: Whether a Gaussian models every patch, and a classifier is solved on what its
            switches pool. It is False only in a captioner, whose DGDN models a coarse map.
        feature_side: The places along each side of that coarse map, up to 6. A backbone of few
            channels keeps more.
        feature_dropout: The share of channels that augmentation blanks.
    """

    patches: bool = False
    feature_side: int = 2
    feature_dropout: float = 0.3


@dataclasses.dataclass(frozen=True, kw_only=True)
class CaptionFields:
    """What only a captioner uses: its head, its training and its search.

    Attributes:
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
        borrowed: On a backbone, an uncaptioned image gets this many captions that are made from
            those of like images, where the captioned ones are few. The captions then vary less.
        beam: How many hypotheses the search for a caption keeps.
        length_power: The search ends by dividing each log-probability by the length to this power.
        repeat_penalty: The search takes this from a word's log-probability for each earlier use.
    """

    caption_units: int = 384
    word_size: int = 256
    dropout: float = 0.3
    code_every_step: bool = True
    attention: bool = True
    tie_words: bool = True
    bag_weight: float = 0.0
    pack: bool = True
    caption_passes: int = 12
    borrowed: int = 0
    beam: int = 5
    length_power: float = 0.7
    repeat_penalty: float = 0.5
