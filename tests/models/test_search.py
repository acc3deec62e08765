"""The caption head and its search, beside Keras's cells and an enumeration of every caption."""

import collections
import itertools

import keras
import numpy as np
import pytest
from helpers import array, small_captioner

import keras_dgdn as dgdn
from keras_dgdn.models.caption_head import CaptionHead, Context
from keras_dgdn.models.search import search

IMAGES, LENGTH = 6, 3
PAPER = dgdn.Recipe.paper(caption_units=5, word_size=4)
# Every caption of the words 2 and 3. One of the full length is cut off before its end.
CAPTIONS = [
    (*words, 0, -1)[:LENGTH] for n in (1, 2, 3) for words in itertools.product((2, 3), repeat=n)
]


def random_head(cell, recipe, draws=1):
    rng = np.random.default_rng(0)
    head = CaptionHead(cell, 3, (2, 1, 2), recipe, seed=0)
    head.make_weights(["a", "b"])
    head.set_weights([0.5 * rng.normal(size=weight.shape) for weight in head.weights])
    code, top = (rng.normal(size=(IMAGES * draws, *s)).astype("f") for s in [(3,), (2, 1, 2)])
    return head, head.context(*map(keras.ops.convert_to_tensor, (2 * code, top))), 2 * code


def probabilities(head, context, draws=1):
    """(images, captions), as the mean over the draws."""
    repeated = Context(
        *(p if p is None else keras.ops.repeat(p, len(CAPTIONS), 0) for p in context)
    )
    rows = np.tile(np.array(CAPTIONS, "int32"), (IMAGES * draws, 1))
    costs = array(head.costs(keras.ops.convert_to_tensor(rows), repeated)).sum(axis=1)
    return np.exp(-costs).reshape(IMAGES, draws, -1).mean(axis=1)


@pytest.mark.parametrize("cell", ["gru", "lstm"])
def test_the_paper_s_head_is_section_3_2(cell):
    head, context, code = random_head(cell, PAPER)
    weights = {weight.name: weight.numpy() for weight in head.weights}
    kernels = [weights[name] for name in ("word_kernel", "state_kernel", "gate_bias")]
    order = [1, 0, 2] if cell == "gru" else [0, 1, 3, 2]
    kernels = [np.concatenate([np.split(k, len(order), -1)[i] for i in order], -1) for k in kernels]
    if cell == "gru":
        kernels[2] = np.stack([kernels[2], 0 * kernels[2]])
    else:
        kernels[2][5:10] += 1
    reference = (keras.layers.GRUCell if cell == "gru" else keras.layers.LSTMCell)(5)
    reference.build((None, 4))
    reference.set_weights(kernels)
    output = np.tanh(code @ weights["first_kernel"] + weights["first_bias"])
    state, expected = [output, 0 * output][: len(order) - 2], []
    for word in (3, 2, 0):
        logits = array(output) @ weights["output_kernel"] + weights["output_bias"]
        expected.append(np.log(np.exp(logits).sum(axis=1)) - logits[:, word])
        output, state = reference(weights["embedding"][[word] * IMAGES], state)
    # The second caption in the row must start afresh.
    rows = keras.ops.convert_to_tensor([[3, 2, 0, 3, 2, 0, -1]] * IMAGES, "int32")
    found = array(head.costs(rows, context)).T
    np.testing.assert_allclose(found, [*expected, *expected, [0] * IMAGES], atol=1e-5)


@pytest.mark.parametrize(
    ("cell", "draws", "power", "penalty"), [("gru", 1, 0, 0), ("lstm", 3, 0, 0), ("gru", 1, 2, 1)]
)
def test_a_wide_beam_finds_the_best_caption(cell, draws, power, penalty):
    recipe = small_captioner(length_power=power, repeat_penalty=penalty)
    head, context, _ = random_head(cell, recipe, draws)
    repeats = np.array([sum(a == b for a, b in itertools.combinations(c, 2)) for c in CAPTIONS])
    scores = np.log(probabilities(head, context, draws)) - penalty * repeats
    scores /= (np.array(CAPTIONS) >= 0).sum(axis=1) ** power
    best = np.maximum(CAPTIONS, 0)[scores.argmax(axis=1)]
    assert len(np.unique(best, axis=0)) > 1
    np.testing.assert_array_equal(array(search(head, context, LENGTH, 14, draws)), best)


def test_the_bag_of_words_knows_no_order():
    head, _, code = random_head("gru", small_captioner())
    costs = array(head.bag_costs(np.tile([3, 2, 1, 0, 3, -1], (IMAGES, 1)), code))
    np.testing.assert_allclose(np.exp(-costs[:, :4]).sum(axis=1), 1, rtol=1e-5)
    np.testing.assert_array_equal(costs[:, 4:], costs[:, :1] * [1, 0])
    assert np.ptp(costs[:, 0]) > 0.1


def test_no_search_gives_the_unknown_word_or_an_empty_caption(rng):
    head, context, _ = random_head("gru", PAPER)
    head.output_bias.assign([15, 30, 0, 0])
    uniform = keras.ops.convert_to_tensor(1 - rng.random((IMAGES, LENGTH), "float32"))
    for settings in [(1,), (3,), (1, 1, (5.0, uniform))]:
        found = array(search(head, context, LENGTH, *settings))
        assert (found[:, 0] >= 2).all()
        assert 1 not in found


def test_samples_follow_the_model_s_probabilities(rng):
    head, context, _ = random_head("gru", PAPER)
    head.output_bias.assign([0, -40, 0, 0])
    expected = probabilities(head, context)[0]
    many = Context(keras.ops.repeat(context.first_state[:1], 4000, 0), None, None)
    uniform = keras.ops.convert_to_tensor(1 - rng.random((4000, LENGTH), "float32"))
    counts = collections.Counter(
        map(tuple, array(search(head, many, LENGTH, 1, 1, (1.0, uniform))))
    )
    found = [counts[tuple(caption)] / 4000 for caption in np.maximum(CAPTIONS, 0)]
    np.testing.assert_allclose(found, expected / expected.sum(), atol=0.025)
