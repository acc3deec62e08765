"""Finding captions: beam search, which is greedy with a beam of one, and sampling.

With several draws of the code, a caption's probability is its mean over the draws (section 4). Each
draw then has its own state, and counts toward the next word as much as it explains those before.
"""

from typing import Any, NamedTuple

import numpy as np
from keras import ops

from keras_dgdn.layers.replicas import Tensor
from keras_dgdn.models.caption_head import CaptionHead, Context
from keras_dgdn.text.vocabulary import END, UNKNOWN

_NEVER = -1e9


class Beams(NamedTuple):
    """The hypotheses after `step` words."""

    step: Tensor
    words: Tensor  # (images, beam, length), with END in the places that are not reached
    scores: Tensor  # (images, beam): log-probabilities
    done: Tensor  # (images, beam): 1.0 after END
    states: Tensor  # (images × draws, beam, width)
    shares: Tensor  # (images, draws, beam): each draw's share of a hypothesis's probability
    penalties: Tensor  # (images, beam, vocabulary): what using each word again would cost


def _take(values: Tensor, chosen: Tensor) -> Tensor:
    """values[i, chosen[i, j]] for (n, m, ...) values and (n, k) choices."""
    first = ops.arange(ops.shape(values)[0], dtype="int32")[:, None] * values.shape[1]
    return ops.take(ops.reshape(values, (-1, *values.shape[2:])), first + chosen, axis=0)


def _sample(log_p: Tensor, temperature: float, uniform: Tensor) -> Tensor:
    """The word at which each row's cumulative probability reaches its `uniform`, above 0."""
    total = ops.cumsum(ops.softmax(log_p / temperature), axis=1)
    return ops.sum(ops.cast(total < uniform * total[:, -1:], "int32"), axis=1, keepdims=True)


def search(
    head: CaptionHead,
    context: Context,
    length: int,
    beam: int,
    draws: int = 1,
    sampling: tuple[float, Tensor] | None = None,
) -> Tensor:
    """(images, length) word numbers, filled up with `END`. None is `UNKNOWN`, nor the first `END`.

    Args:
        head: The caption head.
        context: Of each image's draws in turn.
        length: The most words.
        beam: How many hypotheses to keep.
        draws: How many draws each image has.
        sampling: With a beam of one: a temperature, and (images, length) uniform numbers.
    """
    size, numbers = head.size, np.arange(head.size, dtype="int32")
    only_end, no_end, no_unknown = (
        ops.convert_to_tensor(np.where(banned, _NEVER, 0), "float32")
        for banned in (numbers != END, numbers == END, numbers == UNKNOWN)
    )

    repeat_penalty = 0.0 if sampling else head.recipe.repeat_penalty

    def for_each_draw(chosen: Tensor) -> Tensor:
        return chosen if draws == 1 else ops.reshape(ops.tile(chosen, (1, draws)), (-1, beam))

    def extend(*parts: Any) -> tuple[Any, ...]:
        step, words, scores, done, states, shares, penalties = parts
        logits = head.logits(states, context)
        if draws == 1:
            log_p = ops.log_softmax(logits)
        else:
            joint = ops.reshape(ops.softmax(logits), (-1, draws, beam, size)) * shares[..., None]
            joint = joint + 1e-30
            log_p = ops.log(ops.sum(joint, axis=1))
        log_p = log_p + (no_unknown + no_end * ops.cast(ops.equal(step, 0), "float32") - penalties)
        log_p = log_p * (1 - done[..., None]) + (only_end * done[..., None] + scores[..., None])
        log_p = ops.reshape(log_p, (-1, beam * size))
        if sampling:
            chosen = _sample(log_p, sampling[0], ops.take(sampling[1], step, axis=1)[:, None])
        else:
            scores, chosen = ops.top_k(log_p, beam)
        parent = chosen // size
        word = chosen - parent * size
        if draws > 1:
            shares = _take(ops.reshape(joint, (-1, beam * size)), for_each_draw(chosen))
            shares = ops.reshape(shares, (-1, draws, beam))
            shares = shares / ops.sum(shares, axis=1, keepdims=True)
        if beam > 1:
            words, states = _take(words, parent), _take(states, for_each_draw(parent))
            penalties = _take(penalties, parent)
        penalties = penalties + repeat_penalty * ops.cast(
            ops.equal(word[..., None], numbers), "float32"
        )
        words = words + word[..., None] * ops.cast(
            ops.equal(np.arange(length, dtype="int32"), step), "int32"
        )
        states = head.advance(states, head.read(for_each_draw(word), context))
        done = ops.cast(ops.equal(word, END), "float32")
        return step + 1, words, scores, done, states, shares, penalties

    def unfinished(*parts: Any) -> Tensor:
        beams = Beams(*parts)
        return ops.logical_and(beams.step < length, ops.min(beams.done) < 1)

    zeros = ops.zeros((ops.shape(context.first_state)[0] // draws, beam), "float32")
    start = Beams(
        step=ops.convert_to_tensor(0, "int32"),
        words=ops.tile(ops.cast(zeros, "int32")[..., None], (1, 1, length)),
        scores=zeros + np.where(np.arange(beam), _NEVER, 0).astype("float32"),  # One start.
        done=zeros,
        states=ops.tile(context.first_state, (1, beam, 1)),
        shares=ops.tile(zeros[:, None], (1, draws, 1)) + 1 / draws,
        penalties=ops.tile(zeros[..., None], (1, 1, size)),
    )
    found = Beams(*ops.while_loop(unfinished, extend, tuple(start)))
    counts = ops.sum(ops.cast(found.words != END, "float32"), axis=2) + found.done
    best = ops.top_k(found.scores / counts**head.recipe.length_power, 1)[1]
    return _take(found.words, best)[:, 0]
