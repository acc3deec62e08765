"""The caption head of section 3.2, and what the default recipe adds to it."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
from keras import ops

from keras_dgdn.layers import noise
from keras_dgdn.layers.replicas import Tensor
from keras_dgdn.text.vocabulary import END, fingerprint
from keras_dgdn.training.recipes import Recipe

GATES = {"gru": 3, "lstm": 4}


class Context(NamedTuple):
    """What an image gives to each word. Every part has the shape (images, 1 or places, width)."""

    first_state: Tensor
    gates: Tensor | None
    places: Tensor | None


class CaptionHead(keras.layers.Layer):
    """p(Y | s), in float32. Its weights are made when it is given a vocabulary.

    The cell is written out, so that a graph traced beside a GPU holds no cuDNN operation. A state
    is (images, hypotheses, width): a GRU's output, or an LSTM's and then its memory.
    """

    def __init__(
        self,
        cell: str,
        code_size: int,
        top_shape: tuple[int, ...],
        recipe: Recipe,
        seed: int,
        **kwargs: Any,
    ) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.kind, self.code_size, self.top_shape = cell, code_size, top_shape
        self.recipe, self.seed, self.units = recipe, seed, recipe.caption_units
        self.generator = noise.Generator(seed)
        self.size = 0
        self.built = True

    def _matrix(self, name: str, rows: int, columns: int, fan_in: int | None = None) -> Any:
        seed = noise.derive(self.seed, len(self.weights))
        paper = self.recipe.networks == "paper"
        limit = 0.01 if paper else math.sqrt(3 / (fan_in or rows))
        start = keras.initializers.RandomUniform(-limit, limit, seed)
        return self.add_weight((rows, columns), start, name=name)

    def _orthogonal(self, shape: tuple[int, ...], dtype: Any = None) -> Tensor:
        seeds = (noise.derive(self.seed, 100 + gate) for gate in range(GATES[self.kind]))
        blocks = [keras.initializers.Orthogonal(seed=s)((self.units,) * 2, dtype) for s in seeds]
        return ops.concatenate(blocks, axis=1)

    def make_weights(self, vocabulary: Sequence[str]) -> None:
        """The paper calls `first_kernel` C, `embedding` W_e and `output_kernel` V."""
        recipe, units, width = self.recipe, self.units, self.recipe.word_size
        self.size, gates = len(vocabulary) + 2, GATES[self.kind] * units
        self.fingerprint = self.add_weight((8,), "zeros", trainable=False, name="fingerprint")
        self.fingerprint.assign(fingerprint(vocabulary))
        self.first_kernel = self._matrix("first_kernel", self.code_size, units)
        self.first_bias = self.add_weight((units,), "zeros", name="first_bias")
        self.embedding = self._matrix("embedding", self.size, width, fan_in=width)
        self.word_kernel = self._matrix("word_kernel", width, gates, fan_in=4)
        self.state_kernel = self.add_weight((units, gates), self._orthogonal, name="state_kernel")
        self.gate_bias = self.add_weight((gates,), "zeros", name="gate_bias")
        if recipe.code_every_step:
            self.code_kernel = self._matrix(
                "code_kernel", self.code_size, gates, 4 * self.code_size
            )
        if recipe.attention:
            self.place_kernel = self._matrix("place_kernel", self.top_shape[2], width)
            places = (math.prod(self.top_shape[:2]), width)
            self.place_bias = self.add_weight(places, "zeros", name="place_bias")
            self.query_kernel = self._matrix("query_kernel", units, width)
        if recipe.attention or recipe.tie_words:
            self.mix_kernel = self._matrix("mix_kernel", units, width)
        if not recipe.tie_words:
            below = width if recipe.attention else units
            self.output_kernel = self._matrix("output_kernel", below, self.size)
        if recipe.bag_weight:
            self.bag_kernel = self._matrix("bag_kernel", self.code_size, width, 4 * self.code_size)
            self.bag_bias = self.add_weight((self.size,), "zeros", name="bag_bias")
        self.output_bias = self.add_weight((self.size,), "zeros", name="output_bias")

    def _dropout(self, values: Tensor, training: bool) -> Tensor:
        if not (training and self.recipe.dropout):
            return values
        kept = noise.uniform(ops.shape(values), self.generator) >= self.recipe.dropout
        return values * (ops.cast(kept, "float32") / (1 - self.recipe.dropout))

    def context(self, code: Tensor, top: Tensor, training: bool = False) -> Context:
        """The first state is tanh(C s). `top` is the encoder's top map."""
        code = self._dropout(code, training)[:, None]
        first = ops.tanh(_product(code, self.first_kernel) + self.first_bias)
        if self.kind == "lstm":
            first = ops.concatenate([first, ops.zeros_like(first)], axis=2)
        gates = _product(code, self.code_kernel) if self.recipe.code_every_step else None
        places = None
        if self.recipe.attention:
            shape = (-1, self.place_bias.shape[0], self.top_shape[2])
            top = ops.reshape(ops.cast(top, "float32"), shape)
            places = _product(self._dropout(top, training), self.place_kernel) + self.place_bias
        return Context(first, gates, places)

    def read(self, words: Tensor, context: Context, training: bool = False) -> Tensor:
        """What (images, n) words add to the gates."""
        vectors = self._dropout(ops.take(self.embedding, words, axis=0), training)
        gates = _product(vectors, self.word_kernel) + self.gate_bias
        return gates if context.gates is None else gates + context.gates

    def advance(self, state: Tensor, gates: Tensor) -> Tensor:
        """The transition H, for the result of `read`. Any leading axes will do."""
        if self.kind == "lstm":
            output, memory = ops.split(state, 2, axis=-1)
            gates = gates + _product(output, self.state_kernel)
            admit, keep, show, new = ops.split(gates, 4, axis=-1)
            memory = ops.sigmoid(keep + 1) * memory + ops.sigmoid(admit) * ops.tanh(new)
            return ops.concatenate([ops.sigmoid(show) * ops.tanh(memory), memory], axis=-1)
        reset, update, new = ops.split(gates, 3, axis=-1)
        own_reset, own_update, own_new = ops.split(_product(state, self.state_kernel), 3, axis=-1)
        new = ops.tanh(new + ops.sigmoid(reset + own_reset) * own_new)
        return new + ops.sigmoid(update + own_update) * (state - new)

    def logits(self, state: Tensor, context: Context, training: bool = False) -> Tensor:
        """Each next word's logit: V h in the paper."""
        recipe = self.recipe
        output = ops.split(state, 2, axis=-1)[0] if self.kind == "lstm" else state
        output = mixed = self._dropout(output, training)
        if recipe.attention or recipe.tie_words:
            mixed = _product(output, self.mix_kernel)
        if context.places is not None:
            query = _product(output, self.query_kernel) / math.sqrt(recipe.word_size)
            weights = ops.softmax(ops.matmul(query, ops.swapaxes(context.places, 1, 2)))
            mixed = mixed + ops.matmul(weights, context.places)
        kernel = ops.transpose(self.embedding) if recipe.tie_words else self.output_kernel
        return _product(mixed, kernel) + self.output_bias

    def costs(self, rows: Tensor, context: Context, training: bool = False) -> Tensor:
        """Minus the log-probability of each number in `rows`, given those before; 0 for a -1.

        After each `END` the state starts again, so a row may hold several captions.
        """
        words = ops.maximum(rows, END)
        before = ops.pad(words[:, :-1], [[0, 0], [1, 0]], constant_values=END)
        gates = ops.swapaxes(self.read(before, context, training), 0, 1)
        fresh = ops.cast(ops.transpose(ops.equal(before, END)), "float32")[:, :, None]
        first = context.first_state[:, 0]

        def step(state: Tensor, inputs: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
            moved = self.advance(state, inputs[0])
            state = moved + inputs[1] * (first - moved)
            return state, state

        states = ops.swapaxes(ops.scan(step, first, (gates, fresh))[1], 0, 1)
        logits = ops.reshape(self.logits(states, context, training), (-1, self.size))
        costs = ops.sparse_categorical_crossentropy(ops.reshape(words, (-1,)), logits, True)
        return ops.reshape(costs, ops.shape(rows)) * ops.cast(rows >= END, "float32")

    def bag_costs(self, rows: Tensor, code: Tensor, training: bool = False) -> Tensor:
        """Like `costs`, but each word is given only the code.

        The words before it explain so much of a word that `costs` teaches the encoder slowly.
        """
        topic = ops.matmul(self._dropout(code, training), self.bag_kernel)
        log_p = ops.log_softmax(ops.matmul(topic, ops.transpose(self.embedding)) + self.bag_bias)
        chosen = ops.take_along_axis(log_p, ops.maximum(rows, END), axis=1)
        return -chosen * ops.cast(rows >= END, "float32")


def _product(values: Tensor, kernel: Tensor) -> Tensor:
    """One matrix product for all leading axes. A batched one has a far slower gradient."""
    if len(values.shape) == 2:
        return ops.matmul(values, kernel)
    flat = ops.matmul(ops.reshape(values, (-1, kernel.shape[0])), kernel)
    return ops.reshape(flat, (-1, values.shape[1], kernel.shape[1]))
