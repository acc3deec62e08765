"""The model of images and captions: section 3.2."""

import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from dgdn_runtime import InputError
from dgdn_runtime.metadata import Metadata
from keras_dgdn.checks import check_whole
from keras_dgdn.layers.replicas import Tensor
from keras_dgdn.models import averaging
from keras_dgdn.models.caption_head import GATES, CaptionHead, Context
from keras_dgdn.models.image_model import Answer, ImageModel
from keras_dgdn.models.image_vae import ImageVAE
from keras_dgdn.models.search import search
from keras_dgdn.models.targets import CaptionLists, Targets
from keras_dgdn.text import vocabulary as vocabularies
from keras_dgdn.text.words import MAX_WORDS
from keras_dgdn.training.captions import CaptionRows, check_captions, require_some

MAX_BEAM = 50
MISMATCH = "The vocabulary is not the one that the weights were trained with."


@keras.saving.register_keras_serializable(package="keras_dgdn")
class CaptioningVAE(ImageVAE):
    """A DGDN that also writes captions. `fit(x, captions)` takes a list of strings for each image.

    The list is empty for an image without a caption. The first `fit` builds the vocabulary, which
    then stays as it is. The model offers all that `ImageVAE` does.

    Args:
        image_shape: (height, width, channels).
        cell: `"gru"` or `"lstm"`.
        two_step: Train on the images alone first, and then only the caption head, on frozen codes.
            Otherwise all parts train together.
        **kwargs: `recipe`, `architecture`, `augment`, `backbone` and `seed`, as for `ImageVAE`.
    """

    targets: CaptionLists

    def __init__(
        self,
        image_shape: Sequence[int],
        *,
        cell: str = "gru",
        two_step: bool = False,
        **kwargs: Any,
    ) -> None:
        if cell not in tuple(GATES):
            raise InputError(f"Expected `cell` to be 'gru' or 'lstm'. Found: {cell!r}.")
        super().__init__(image_shape, targets=CaptionLists(cell, bool(two_step)), **kwargs)
        self.targets.attach(self.recipe, self.seed, self._build_head)
        self.two_step = bool(two_step)
        if two_step:
            self.encoder.trainable = self.decoder.trainable = False
            self.first_step_done = self.add_weight((), "zeros", trainable=False, name="first_step")

    @property
    def vocabulary(self) -> list[str]:
        """The words that the model can write, the most common first. Empty before `fit`."""
        return list(self.targets.words)

    def _make_head(self) -> CaptionHead:
        sizes = self.decoder.code_size, self.decoder.top_shape
        return CaptionHead(self.targets.cell, *sizes, self.recipe, self._seed(2), name="head")

    def _build_head(self, words: Sequence[str]) -> None:
        with self._scope():
            self.head.make_weights(words)

    def pretrain(self, train: Callable[[ImageModel], object]) -> None:
        if not self.two_step or self.first_step_done.numpy():
            return
        vocabularies.require_tensorflow_text()
        shared: dict[str, Any] = {"recipe": self.recipe, "architecture": self.architecture}
        shared |= {"seed": self.seed, "backbone": self.backbone, "targets": _Uncaptioned()}
        with self._scope():
            first = ImageVAE(self.image_shape, **shared)
        first.summarizes = False  # The second step does that.
        if self.pixel_scale.fitted.numpy():
            first.pixel_scale.set(self.pixel_scale.get())
        train(first)
        self.copy_from(first, "encoder", "decoder")
        self.first_step_done.assign(1)

    def plain_copy(self) -> Any:
        copy = super().plain_copy()
        if self.two_step:
            copy.first_step_done.assign(self.first_step_done.numpy())
        return copy

    def compute_loss(
        self,
        x: Tensor = None,
        y: Tensor = None,
        y_pred: Tensor = None,
        sample_weight: Tensor = None,
        training: bool = True,
    ) -> Tensor:
        return self._loss(x, ops.cast(y, "int32"), y_pred, training)

    def _context(self, images: Tensor, draws: int) -> tuple[Tensor, Context]:
        """The code's mean, and the context of each image's draws in turn."""
        maps, scale = self.modelled.for_encoder(images)
        if not draws:
            top = self.encoder.infer_top(maps, *scale)
            mean = self.encoder.distribution(top)[0]
            return mean, self.head.context(mean, top)
        mean, codes, tops = averaging.each_draw(self.encoder, maps, scale, draws)
        return mean, self.head.context(codes, tops)

    def _outputs(
        self, images: Tensor, draws: int, beam: int | None = None, sampling: Any = None
    ) -> dict[str, Tensor]:
        self.targets.require_words()
        mean, context = self._context(images, draws)
        settings = self.targets.longest, beam or self.recipe.beam, max(draws, 1), sampling
        return {"code": mean, "tokens": search(self.head, context, *settings)}

    def metadata(self) -> Metadata:
        self.targets.require_words()
        words = ("", "", *self.targets.words)
        return self.decider.stating(Metadata(self.pixel_scale.get(), vocabulary=words))

    def _beam(self, beam: Any) -> int:
        return self.recipe.beam if beam is None else check_whole(beam, "beam", 1, MAX_BEAM)

    def answering(
        self,
        draws: int | None = None,
        novelty: bool = False,
        beam: int | None = None,
        temperature: float = 0.0,
        seed: int | None = None,
    ) -> Answer:
        """The function that gives a batch's outputs. The settings are those of `caption`."""
        self.targets.require_words()
        if not (isinstance(temperature, numbers.Real) and 0 <= temperature < math.inf):
            raise InputError(f"Expected a `temperature` of 0 or more. Found: {temperature!r}.")
        if temperature and beam not in (None, 1):
            raise InputError(f"Expected no `beam` with a `temperature`. Found: {beam!r}.")
        count, width, random = self._draws(draws), self._beam(beam), np.random.default_rng(seed)

        def decode(images: Tensor) -> dict[str, Tensor]:
            if not temperature:
                return self._outputs(images, count, width)
            uniform = 1 - random.random((len(images), self.targets.longest), "float32")
            return self._outputs(images, count, 1, (temperature, ops.convert_to_tensor(uniform)))

        return self._with_novelty(decode, novelty)

    def caption(
        self,
        x: Any,
        *,
        beam: int | None = None,
        temperature: float = 0.0,
        draws: int | None = None,
        seed: int | None = None,
    ) -> list[str]:
        """A caption for each image.

        Args:
            x: Raw pixels.
            beam: How many hypotheses the search keeps; 1 is greedy. By default, the recipe's.
            temperature: Above 0, words are sampled instead. At 1 they follow the model's own odds.
            draws: Average each caption's probability over this many fixed draws of the code, or
                use the code's mean with 0. By default, as the recipe says.
            seed: Fixes the sampled words.
        """
        decode, metadata = self.answering(draws, False, beam, temperature, seed), self.metadata()
        most = max(1, 1024 // (max(1, self._draws(draws)) * self._beam(beam)))
        tokens = self.modelled.in_batches(
            lambda b: decode(b)["tokens"], self.modelled.inputs(x), most
        )
        return [metadata.sentence(row) for row in tokens]

    def perplexity(self, x: Any, captions: Any, *, draws: int | None = None) -> float:
        """e to the mean cost of a word, over all the captions. Lower is better.

        Each caption's end counts as a word, and a word outside the vocabulary as the unknown one.
        """
        return self.perplexity_of(self.modelled.inputs(x), captions, draws)

    def perplexity_of(self, inputs: Any, captions: Any, draws: int | None = None) -> float:
        """Give the `perplexity` for checked pixels or, on a backbone, for their features."""
        self.targets.require_words()
        count = self._draws(draws)
        checked = check_captions(captions, len(inputs))
        require_some([text for each in checked for text in each])
        encoded = CaptionRows(checked, self.targets.words, 0, False, 0).encoded
        pairs = [(image, row) for image, own in enumerate(encoded) for row in own]
        size, each, total = max(1, 128 // max(1, count)), max(1, count), 0.0
        for start in range(0, len(pairs), size):
            images, rows = zip(*pairs[start : start + size], strict=True)
            longest = max(map(len, rows))
            padded = np.stack([np.pad(r, (0, longest - len(r)), constant_values=-1) for r in rows])
            distinct, places = np.unique(images, return_inverse=True)
            context = self._context(ops.convert_to_tensor(inputs[distinct]), count)[1]
            taken = (places[:, None] * each + np.arange(each)).ravel()
            context = Context(*(p if p is None else ops.take(p, taken, axis=0) for p in context))
            costs = self.head.costs(ops.convert_to_tensor(padded.repeat(each, axis=0)), context)
            log_p = -ops.convert_to_numpy(costs).sum(axis=1, dtype="float64").reshape(-1, each)
            total -= (np.logaddexp.reduce(log_p, axis=1) - math.log(each)).sum()
        return math.exp(total / sum(len(row) for _, row in pairs))

    def export(
        self,
        filepath: Any,
        format: str = "onnx",
        *,
        draws: int | None = None,
        beam: int | None = None,
        novelty: bool | None = None,
        heat: bool = True,
    ) -> None:
        """As `ImageVAE.export`. The file holds the whole search, with this `beam`."""
        self.targets.require_words()
        settings = {"draws": self._draws(draws), "beam": self._beam(beam)}
        novelty = self.usual_novelty if novelty is None else bool(novelty)
        self._export(filepath, format, novelty=novelty, heat=heat, **settings)

    def load_weights(self, *args: Any, **kwargs: Any) -> None:
        """As in Keras, for weights that were trained with this model's vocabulary."""
        self.targets.require_words()
        before = self.get_weights()
        try:
            super().load_weights(*args, **kwargs)
        except ValueError as error:
            self.set_weights(before)
            raise InputError(MISMATCH) if "CaptionHead" in str(error) else error from None
        if not self.words_match():
            self.set_weights(before)
            raise InputError(MISMATCH)

    def words_match(self) -> bool:
        """Whether the weights were trained with this vocabulary."""
        wanted = vocabularies.fingerprint(self.targets.words)
        return not self.targets.words or np.array_equal(self.head.fingerprint.numpy(), wanted)

    def get_config(self) -> dict[str, Any]:
        words = {"vocabulary": self.vocabulary, "longest_caption": self.targets.longest}
        return super().get_config() | {"cell": self.targets.cell, "two_step": self.two_step} | words

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Any:
        config = dict(config)
        words, longest = config.pop("vocabulary"), config.pop("longest_caption")
        model = super().from_config(config, custom_objects)
        if words:
            model.targets.set_words(words, min(longest, MAX_WORDS))
        return model


class _Uncaptioned(Targets):
    """The first of two steps has no targets, and a captioner's gentle distortions."""

    are_captions = True
