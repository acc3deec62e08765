"""The last training of the preset `flickr8k`, in which its head learns from its captions' scores.

This is known as self-critical training. The head draws several captions for an image,
and those that score above their mean become more likely. The encoder stays as it is.
"""

import collections
import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops

from keras_dgdn.models.search import search
from keras_dgdn.text import vocabulary

Words = tuple[int, ...]
IMAGES, DRAWS, LONGEST = 32, 5, 18
# For phrases of one to four words: about how many a caption has, and how many of those match. With
# these, a caption's part in the logarithm of a whole set's BLEU-4 is a sum over its phrases.
USUAL_PHRASES, USUAL_MATCHES = np.array([9.5, 8.5, 7.5, 6.5]), np.array([6.2, 2.9, 1.3, 0.55])
BLEU_WEIGHT = 0.5


def _phrases(words: Words) -> list[collections.Counter]:
    return [
        collections.Counter(words[i : i + n] for i in range(len(words) - n + 1))
        for n in (1, 2, 3, 4)
    ]


class Scores:
    """A caption's scores against one image's own captions."""

    def __init__(self, references: Sequence[Sequence[Words]]) -> None:
        self.references = references
        each = ({p for words in own for n in _phrases(words) for p in n} for own in references)
        self._images = collections.Counter(phrase for own in each for phrase in own)

    def _vectors(self, words: Words) -> list[tuple[dict[Words, float], float]]:
        total = len(self.references)
        weighed = [
            {p: count * math.log(total / max(1, self._images[p])) for p, count in own.items()}
            for own in _phrases(words)
        ]
        return [(own, math.hypot(*own.values()) + 1e-9) for own in weighed]

    def cider(self, words: Words, image: int) -> float:
        """CIDEr-D."""
        vectors, found = self._vectors(words), []
        for other in self.references[image]:
            for (a, size), (b, other_size) in zip(vectors, self._vectors(other), strict=True):
                shared = sum(min(a[p], b[p]) * b[p] for p in a if p in b) / size / other_size
                found.append(shared * math.exp(-((len(words) - len(other)) ** 2) / 72))
        return 10 * float(np.mean(found))

    def bleu_gain(self, words: Words, image: int) -> float:
        """What the caption adds to the logarithm of BLEU-4, times the number of images."""
        own, others = _phrases(words), [_phrases(each) for each in self.references[image]]
        matches = [
            sum(min(count, max(other[n][p] for other in others)) for p, count in own[n].items())
            for n in range(4)
        ]
        nearest = min((abs(len(each) - len(words)), len(each)) for each in self.references[image])[
            1
        ]
        precision = matches / USUAL_MATCHES - [each.total() for each in own] / USUAL_PHRASES
        return float(precision.mean() + min(0, len(words) - nearest) / USUAL_PHRASES[0])


def train(model: Any, x: np.ndarray, y: Sequence[Sequence[str]], steps: int, rate: float) -> None:
    """Change the head of a trained captioner, all of whose images `x` have captions."""
    encoded = iter(vocabulary.encode([text for own in y for text in own], model.vocabulary))
    scores = Scores([[tuple(next(encoded)[:-1].tolist()) for _ in own] for own in y])
    inputs, head, random = model.modelled.inputs(x, keep=True), model.head, np.random.default_rng(0)
    weights = head.trainable_weights
    schedule = keras.optimizers.schedules.CosineDecay(rate, steps)
    (optimizer := keras.optimizers.Adam(schedule, global_clipnorm=1.0)).build(weights)

    @tf.function(autograph=False)
    def draw(batch: Any, uniform: Any) -> Any:
        maps, scale = model.modelled.for_encoder(batch)
        top = model.encoder.infer_top(maps, *scale)
        seen = [ops.repeat(each, DRAWS, 0) for each in (model.encoder.distribution(top)[0], top)]
        return seen, search(head, head.context(*seen), LONGEST, 1, 1, (1.0, uniform))

    @tf.function(autograph=False)
    def learn(seen: Any, rows: Any, advantages: Any) -> None:
        with tf.GradientTape() as tape:
            loss = ops.mean(ops.sum(head.costs(rows, head.context(*seen)), axis=1) * advantages)
        optimizer.apply(tape.gradient(loss, weights), weights)

    for _ in range(steps):
        images = random.choice(len(y), IMAGES, replace=False)
        seen, drawn = draw(inputs[images], 1 - random.random((IMAGES * DRAWS, LONGEST), "float32"))
        lengths = np.count_nonzero(drawn := drawn.numpy(), axis=1)
        captions = [tuple(row[:n].tolist()) for row, n in zip(drawn, lengths, strict=True)]
        pairs = zip(captions, images.repeat(DRAWS).tolist(), strict=True)
        rewards = [scores.cider(*pair) + BLEU_WEIGHT * scores.bleu_gain(*pair) for pair in pairs]
        by_image = np.array(rewards, "float32").reshape(IMAGES, DRAWS)
        rows = np.where(np.arange(LONGEST) <= lengths[:, None], drawn, -1).astype("int32")
        learn(seen, rows, (by_image - by_image.mean(axis=1, keepdims=True)).ravel())
