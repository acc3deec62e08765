"""The model of images and captions: section 3.2."""

import math
import numbers
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from dgdn_runtime import InputError
from dgdn_runtime.metadata import Metadata
from keras_dgdn.data.images import ImageSet
from keras_dgdn.layers.replicas import Tensor
from keras_dgdn.models import averaging
from keras_dgdn.models.caption_head import GATES, CaptionHead, Context
from keras_dgdn.models.fitting import split_off
from keras_dgdn.models.image_model import check_whole
from keras_dgdn.models.image_vae import ImageVAE
from keras_dgdn.models.search import search
from keras_dgdn.text import vocabulary as vocabularies
from keras_dgdn.text.words import MAX_WORDS
from keras_dgdn.training import datasets, sizing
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

    _task = "captions"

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
        # Keras refuses attributes before its own constructor, which builds the head, has run.
        self.__dict__.update(_cell=cell, two_step=bool(two_step), _words=(), _longest=0)
        super().__init__(image_shape, **kwargs)
        if two_step:
            self.encoder.trainable = self.decoder.trainable = False
            self.first_step_done = self.add_weight((), "zeros", trainable=False, name="first_step")

    @property
    def vocabulary(self) -> list[str]:
        """The words that the model can write, the most common first. Empty before `fit`."""
        return list(self._words)

    def _make_head(self) -> CaptionHead:
        sizes = self.decoder.code_size, self.decoder.top_shape
        return CaptionHead(self._cell, *sizes, self.recipe, self._seed(2), name="head")

    def _set_vocabulary(self, words: Sequence[str], longest: int) -> None:
        self.__dict__.update(_words=tuple(words), _longest=longest)
        with self._scope():
            self.head.make_weights(words)

    def _learn_words(self, captions: Iterable[Sequence[str]]) -> None:
        """Build the vocabulary and the head from training captions, unless there are any."""
        texts = [text for each in captions for text in each]
        require_some(texts)
        if not self._words:
            longest = max(map(len, vocabularies.tokenize(texts)))
            self._set_vocabulary(vocabularies.build(texts), longest)

    def _require_words(self) -> None:
        if not self._words:
            raise InputError(
                "Expected a trained model. Found one without a vocabulary: call `fit`."
            )

    def _check_labels(self, labels: Any, images: int) -> np.ndarray:
        return check_captions(labels, images)

    def _labels_of(self, data: ImageSet, split: Any) -> Any:
        if split.captions is None:
            raise InputError("Expected images with captions. Read them with `captions=`.")
        return check_captions(split.captions, len(split.x))

    def _dataset_labels(self, rows: Any, images: int) -> np.ndarray:
        return np.asarray(rows)[:, 0]

    def _known(self, y: np.ndarray) -> np.ndarray:
        self._learn_words(y)
        return y.astype(bool)

    def _targets(self, y: np.ndarray) -> Callable[[np.ndarray, int], np.ndarray]:
        self._require_words()
        return CaptionRows(y, self._words, self._longest + 1, self.recipe.pack, self.seed)

    def _usual_steps(self, known: int, per_step: int) -> int:
        return sizing.caption_steps(self.recipe, known, per_step)

    def _as_numbers(self, data: Any, learn: bool = False) -> Any:
        if learn and not self._words:
            count = datasets.count_batches(data) or datasets.ENDLESS
            batches = datasets.peek(data, count, lambda x, y: check_captions(y, len(x), True))
            self._learn_words(np.concatenate(batches))

        def encode(captions: Any, images: int, step: int) -> np.ndarray:
            return self._targets(check_captions(captions, images, True))(np.arange(images), step)

        self._require_words()
        datasets.peek(data, 1, lambda x, y: check_captions(y, len(x), True))
        return datasets.map_captions(data, encode, self._longest + 1)

    def _first_step(self) -> ImageVAE:
        """The model of images alone that two-step training starts with."""
        shared: dict[str, Any] = {
            "recipe": self.recipe,
            "architecture": self.architecture,
            "seed": self.seed,
        }
        with self._scope():
            first = FirstStep(self.image_shape, backbone=self.backbone, **shared)
        if self.pixel_scale.fitted.numpy():
            first.pixel_scale.set(self.pixel_scale.get())
        return first

    def _end_first_step(self, first: ImageVAE) -> None:
        self._copy_from(first, "encoder", "decoder")
        self.first_step_done.assign(1)

    def fit(self, x: Any = None, y: Any = None, *args: Any, **kwargs: Any) -> Any:
        """Train, as `ImageVAE.fit` does, with a list of captions for each image in `y`.

        A dataset's batches are (images, strings), with "" for no caption. In two steps, each step
        takes the `steps` or `epochs`, or half of the `minutes`; callbacks see only the second.
        """
        vocabularies.require_tensorflow_text()
        if self.two_step and not self.first_step_done.numpy():
            kwargs = dict(zip(("batch_size", "epochs", "verbose"), args, strict=False)) | kwargs
            if kwargs.get("minutes"):
                kwargs["minutes"] /= 2
            images = x
            if datasets.is_dataset(x):
                images = self._as_numbers(x, learn=True)
            elif not isinstance(x, ImageSet):
                captions = check_captions(y, len(x))
                if share := kwargs.get("validation_split"):
                    images, captions, _ = split_off(np.asarray(x), captions, share)
                self._learn_words(captions)
            names = ("batch_size", "epochs", "verbose", "steps", "minutes", "steps_per_epoch")
            first = self._first_step()
            first.fit(images, **{name: kwargs[name] for name in names if name in kwargs})
            self._end_first_step(first)
            kwargs = {k: v for k, v in kwargs.items() if k not in names[: min(len(args), 3)]}
        return super().fit(x, y, *args, **kwargs)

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
        maps, scale = self._encoder_input(images)
        if not draws:
            top = self.encoder.infer_top(maps, *scale)
            mean = self.encoder.code.distribution(top)[0]
            return mean, self.head.context(mean, top)
        mean, codes, tops = averaging.each_draw(self.encoder, maps, scale, draws)
        return mean, self.head.context(codes, tops)

    def _outputs(
        self, images: Tensor, draws: int, beam: int | None = None, sampling: Any = None
    ) -> dict[str, Tensor]:
        self._require_words()
        mean, context = self._context(images, draws)
        settings = self._longest, beam or self.recipe.beam, max(draws, 1), sampling
        return {"code": mean, "tokens": search(self.head, context, *settings)}

    def _metadata(self) -> Metadata:
        self._require_words()
        return Metadata(self.pixel_scale.get(), vocabulary=("", "", *self._words))

    def _beam(self, beam: Any) -> int:
        return self.recipe.beam if beam is None else check_whole(beam, "beam", 1, MAX_BEAM)

    def _decoding(
        self,
        draws: int | None = None,
        beam: int | None = None,
        temperature: float = 0.0,
        seed: int | None = None,
    ) -> Callable[[Tensor], dict[str, Tensor]]:
        """A function that gives a batch's outputs with these settings, once they are checked."""
        if not (isinstance(temperature, numbers.Real) and 0 <= temperature < math.inf):
            raise InputError(f"Expected a `temperature` of 0 or more. Found: {temperature!r}.")
        if temperature and beam not in (None, 1):
            raise InputError(f"Expected no `beam` with a `temperature`. Found: {beam!r}.")
        count, width, random = self._draws(draws), self._beam(beam), np.random.default_rng(seed)

        def decode(images: Tensor) -> dict[str, Tensor]:
            if not temperature:
                return self._outputs(images, count, width)
            uniform = 1 - random.random((len(images), self._longest), "float32")
            return self._outputs(images, count, 1, (temperature, ops.convert_to_tensor(uniform)))

        return decode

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
        decode, metadata = self._decoding(draws, beam, temperature, seed), self._metadata()
        most = max(1, 1024 // (max(1, self._draws(draws)) * self._beam(beam)))
        tokens = self._in_batches(lambda b: decode(b)["tokens"], self._inputs(x), most)
        return [metadata.sentence(row) for row in tokens]

    def perplexity(self, x: Any, captions: Any, *, draws: int | None = None) -> float:
        """e to the mean cost of a word, over all the captions. Lower is better.

        Each caption's end counts as a word, and a word outside the vocabulary as the unknown one.
        """
        self._require_words()
        inputs, count = self._inputs(x), self._draws(draws)
        checked = check_captions(captions, len(inputs))
        require_some([text for each in checked for text in each])
        encoded = CaptionRows(checked, self._words, 0, False, 0).encoded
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
        novelty: bool = False,
    ) -> None:
        """As `ImageVAE.export`. The file holds the whole search, with this `beam`."""
        self._require_words()
        self._export(
            filepath, format, **self._export_settings(draws, novelty), beam=self._beam(beam)
        )

    def load_weights(self, *args: Any, **kwargs: Any) -> None:
        """As in Keras, for weights that were trained with this model's vocabulary."""
        self._require_words()
        before = self.get_weights()
        try:
            super().load_weights(*args, **kwargs)
        except ValueError as error:
            self.set_weights(before)
            raise InputError(MISMATCH) if "CaptionHead" in str(error) else error from None
        if not self._words_match():
            self.set_weights(before)
            raise InputError(MISMATCH)

    def _words_match(self) -> bool:
        wanted = vocabularies.fingerprint(self._words)
        return not self._words or np.array_equal(self.head.fingerprint.numpy(), wanted)

    def get_config(self) -> dict[str, Any]:
        words = {"vocabulary": self.vocabulary, "longest_caption": self._longest}
        return super().get_config() | {"cell": self._cell, "two_step": self.two_step} | words

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Any:
        config = dict(config)
        words, longest = config.pop("vocabulary"), config.pop("longest_caption")
        model = super().from_config(config, custom_objects)
        if words:
            model._set_vocabulary(words, min(longest, MAX_WORDS))
        return model


class FirstStep(ImageVAE):
    """Images alone, on the network and the feature map that a captioner has."""

    _task = "captions"

    def _summarize(self, inputs: Any, y: np.ndarray | None) -> None:
        """The second step does this."""
