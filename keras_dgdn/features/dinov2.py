"""DINOv2 (Oquab et al., 2024), computed straight from the weights that its authors publish.

It is the default backbone, so it needs no library of models, and Keras need not even be loaded.
"""

import copy
import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keras_dgdn.features.hub import CONFIG
from keras_dgdn.tracing.numpy_ops import Ops, Value

WEIGHTS, _LEARNED = "model.safetensors", "dgdn_learned"
_ATTENTION = [f"attention.attention.{name}" for name in ("query", "key", "value")]
_PATCHES = "embeddings.patch_embeddings.projection"


def is_in(folder: Path, config: Mapping[str, Any]) -> bool:
    """Say whether a model's folder, whose `config.json` this is, holds a network of this kind."""
    usual = config.get("model_type") == "dinov2" and not config.get("use_swiglu_ffn")
    return usual and (folder / WEIGHTS).is_file()


def _stretching(old: int, new: int) -> np.ndarray:
    """The (new, old) matrix of TensorFlow's bicubic resizing, which stored models rest on."""
    places = (np.arange(new) + 0.5) * old / new - 0.5
    gaps = np.abs(np.round(1024 * places)[:, None] / 1024 - np.arange(old))
    near, far = (1.5 * gaps - 2.5) * gaps**2 + 1, ((2.5 - 0.5 * gaps) * gaps - 4) * gaps + 2
    weights = np.where(gaps <= 1, near, np.where(gaps < 2, far, 0))
    return (weights / weights.sum(axis=1, keepdims=True)).astype("float32")


def _as_in_keras(name: str, array: np.ndarray) -> np.ndarray:
    """A weight in float32. A kernel gets its inputs first and its outputs last."""
    if name.endswith(".weight"):
        array = array.transpose(2, 3, 1, 0) if array.ndim == 4 else array.T
    return np.ascontiguousarray(array, "float32")


class Dinov2:
    """The network, for square images of any whole number of patches. `side` is the usual one."""

    def __init__(self, folder: Path, config: Mapping[str, Any], side: int) -> None:
        from safetensors.numpy import load_file

        self.name, self.input_shape = "dinov2", (side, side, 3)
        self._heads, self._epsilon = config["num_attention_heads"], config["layer_norm_eps"]
        self.depth, self.patch = config["num_hidden_layers"], config["patch_size"]
        self.structure = f"{self.name} {self._heads} {self._epsilon}"
        self._config, self.learned = config, frozenset(map(bytes.fromhex, config.get(_LEARNED, ())))
        self._stored = {
            name: _as_in_keras(name, a) for name, a in load_file(folder / WEIGHTS).items()
        }

    def _pair(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        return self._stored[f"{name}.weight"], self._stored[f"{name}.bias"]

    def weights(self) -> Iterator[np.ndarray]:
        """Give the weights in KerasHub's order and layout, from which stored checksums come."""
        for name in ("cls_token", "mask_token", "position_embeddings"):
            yield self._stored[f"embeddings.{name}"]
        yield from self._pair(_PATCHES)
        halves = ["norm1", *_ATTENTION, "attention.output.dense"], ["norm2", "mlp.fc1", "mlp.fc2"]
        for block in (f"encoder.layer.{number}" for number in range(self.depth)):
            for turn, names in enumerate(halves, start=1):
                yield from (array for name in names for array in self._pair(f"{block}.{name}"))
                yield self._stored[f"{block}.layer_scale{turn}.lambda1"]
        yield from self._pair("layernorm")

    def to_json(self) -> None:
        """A model holds only the name of such a network."""

    def _positions(self, across: int) -> np.ndarray:
        """The class token, and then the learned position of each patch, stretched to this size."""
        learned = self._stored["embeddings.position_embeddings"][0]
        old = math.isqrt(len(learned) - 1)
        matrix = _stretching(old, across)
        rows = (matrix @ learned[1:].reshape(old, -1)).reshape(len(matrix), old, -1)
        first = learned[:1] + self._stored["embeddings.cls_token"][0]
        return np.vstack([first, (matrix @ rows).reshape(len(matrix) ** 2, -1)])

    def _dense(self, ops: Ops, x: Value, name: str) -> Value:
        kernel, bias = self._pair(name)
        return ops.matmul(x, kernel) + bias

    def _normalized(self, ops: Ops, x: Value, name: str) -> Value:
        return ops.layer_normalization(x, *self._pair(name), epsilon=self._epsilon)

    def _tokens(self, ops: Ops, pixels: Value) -> Value:
        patch, across = self.patch, pixels.shape[1] // self.patch
        cut = ops.transpose(ops.reshape(pixels, (-1, patch, across, 3 * patch)), (0, 2, 1, 3))
        kernel, bias = self._pair(_PATCHES)
        # With three axes, this kernel stays in floats when the others are cut to 8 bits.
        kernel = kernel.reshape(1, -1, len(bias))
        tokens = ops.matmul(ops.reshape(cut, (-1, across**2, 3 * patch**2)), kernel) + bias
        return ops.concatenate([tokens[:, :1] * 0.0, tokens], axis=1) + self._positions(across)

    def _block(self, ops: Ops, x: Value, name: str) -> Value:
        _, count, width = x.shape
        seen, heads = self._normalized(ops, x, f"{name}.norm1"), self._heads
        query, key, value = (
            ops.reshape(
                self._dense(ops, seen, f"{name}.{part}"), (-1, count, heads, width // heads)
            )
            for part in _ATTENTION
        )
        logits = ops.matmul(ops.transpose(query, (0, 2, 1, 3)), ops.transpose(key, (0, 2, 3, 1)))
        shares = ops.softmax(logits * math.sqrt(heads / width))
        mixed = ops.transpose(ops.matmul(shares, ops.transpose(value, (0, 2, 1, 3))), (0, 2, 1, 3))
        mixed = ops.reshape(mixed, (-1, count, width))
        mixed = self._dense(ops, mixed, f"{name}.attention.output.dense")
        x = x + mixed * self._stored[f"{name}.layer_scale1.lambda1"]
        hidden = self._dense(ops, self._normalized(ops, x, f"{name}.norm2"), f"{name}.mlp.fc1")
        hidden = self._dense(ops, ops.gelu(hidden, approximate=False), f"{name}.mlp.fc2")
        return x + hidden * self._stored[f"{name}.layer_scale2.lambda1"]

    def outputs(self, ops: Ops, pixels: Value, blocks: Sequence[int]) -> list[Value]:
        """Give the tokens after each of these blocks, and then the network's own output."""
        after = [self._tokens(ops, pixels)]
        for number in range(self.depth):
            after.append(self._block(ops, after[-1], f"encoder.layer.{number}"))
        last = self._normalized(ops, after[-1], "layernorm")
        return [*(after[number + 1] for number in blocks), last]

    def weights_from(self, block: int) -> dict[str, np.ndarray]:
        """Give the weights of this block and of those after it, by their names."""
        starts = tuple(f"encoder.layer.{number}." for number in range(block, self.depth))
        return {name: each for name, each in self._stored.items() if name.startswith(starts)}

    def with_weights(self, changed: Mapping[str, Value]) -> "Dinov2":
        """Give a copy in which these arrays or variables replace the weights of their names."""
        other = copy.copy(self)
        vars(other)["_stored"] = self._stored | dict(changed)
        return other

    def go_on(self, ops: Ops, tokens: Value, block: int) -> Value:
        """Give the network's own output, from the tokens that enter this block."""
        for number in range(block, self.depth):
            tokens = self._block(ops, tokens, f"encoder.layer.{number}")
        return self._normalized(ops, tokens, "layernorm")

    def save(self, folder: Path, learned: Iterable[bytes]) -> None:
        """Write the network as it is published, with the digests of the images that tuned it."""
        from safetensors.numpy import save

        def as_published(name: str, array: np.ndarray) -> np.ndarray:
            if name.endswith(".weight"):
                array = array.transpose(3, 2, 0, 1) if array.ndim == 4 else array.T
            return np.ascontiguousarray(array)

        digests = sorted(each.hex() for each in self.learned.union(learned))
        (folder / CONFIG).write_text(json.dumps({**self._config, _LEARNED: digests}))
        weights = {name: as_published(name, each) for name, each in self._stored.items()}
        (folder / WEIGHTS).write_bytes(save(weights))
