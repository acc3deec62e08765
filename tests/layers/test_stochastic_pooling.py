import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import array
from hypothesis import given
from hypothesis import strategies as st

from keras_dgdn.layers import StochasticPooling2D, StochasticUnpooling2D

pools = st.tuples(st.integers(1, 4), st.integers(1, 4))
sizes = st.tuples(st.integers(1, 2), st.integers(4, 9), st.integers(4, 9), st.integers(1, 3))
paddings = st.sampled_from(["valid", "same"])


def softmax(logits):
    return np.exp(logits) / np.exp(logits).sum()


def logits_of(layer, block):
    if layer.logits == "activation":
        return layer.initial_scale * block
    return array(layer.logit_kernel) @ np.tanh(array(layer.hidden_kernel) @ block)


@given(pools, sizes, paddings, st.sampled_from(["activation", "mlp"]), st.booleans())
def test_unpooling_puts_each_value_where_pooling_took_it(pool, shape, padding, logits, training):
    maps = -np.random.default_rng(0).uniform(1, 2, shape).astype("float32")
    layer = StochasticPooling2D(pool, logits=logits, padding=padding, return_switches=True, seed=0)
    pooled, switches = map(array, layer(maps, training=training))
    assert switches.shape == maps.shape
    assert set(np.unique(switches)) <= {0, 1}
    # A single 1 per block: every block has one, and there are no more ones than blocks.
    covered = array(keras.layers.MaxPooling2D(pool, padding=padding)(switches))
    np.testing.assert_array_equal(covered, np.ones_like(pooled))
    assert switches.sum() == pooled.size
    unpooled = StochasticUnpooling2D(pool, padding=padding)(pooled, switches)
    np.testing.assert_array_equal(array(unpooled), maps * switches)


@given(pools, sizes, paddings)
def test_the_most_likely_switch_is_max_pooling(pool, shape, padding):
    maps = np.random.default_rng(0).integers(-3, 3, shape).astype("float32")  # With ties.
    pooled, switches = StochasticPooling2D(pool, padding=padding, return_switches=True)(maps)
    largest = keras.layers.MaxPooling2D(pool, padding=padding)
    np.testing.assert_array_equal(array(pooled), array(largest(maps)))
    np.testing.assert_array_equal(array(largest((maps + 9) * array(switches))) - 9, array(pooled))
    assert array(switches).sum() == array(pooled).size


@pytest.mark.parametrize("logits", ["activation", "mlp"])
def test_switch_frequencies_match_their_softmax(logits, rng):
    block = rng.normal(size=6).astype("float32")
    maps = np.tile(block.reshape(1, 2, 3, 1), (40_000, 1, 1, 1))
    layer = StochasticPooling2D(
        (2, 3), logits=logits, return_switches=True, initial_scale=1.5, seed=0
    )
    _, switches = layer(maps, training=True)
    expected = softmax(logits_of(layer, block))
    assert expected.max() > 2 * expected.min()
    np.testing.assert_allclose(array(switches).mean(axis=0).ravel(), expected, atol=0.01)
    # The draw that keeps no switches follows the same distribution.
    values = array(layer.draw_values(maps)).reshape(-1, 1)
    np.testing.assert_allclose((values == block).mean(axis=0), expected, atol=0.01)


@pytest.mark.parametrize("logits", ["activation", "mlp"])
def test_mean_inference_is_the_expected_value(logits, rng):
    block = rng.normal(size=4).astype("float32")
    layer = StochasticPooling2D(2, logits=logits, inference="mean")
    pooled = array(layer(block.reshape(1, 2, 2, 1)))
    assert pooled.item() == pytest.approx(softmax(logits_of(layer, block)) @ block, abs=1e-5)


def test_a_partial_block_is_uniform_over_its_real_places():
    layer = StochasticPooling2D(2, padding="same")
    layer.build((None, 3, 3, 1))
    drawn = layer.draw(keras.ops.zeros((1, 3, 3, 1)))
    assert np.exp([array(each) for each in drawn.log_q])[:, 0, 0, 1, 0].tolist() == pytest.approx(
        [0.5, 0, 0.5, 0]
    )
    assert array(drawn.log_probability).item() == pytest.approx(-np.log(4 * 2 * 2 * 1))


def test_huge_activations_do_not_overflow():
    maps = np.float32([1e6, -1e6, 0, 5]).reshape(1, 2, 2, 1)
    for training in (False, True):
        assert (
            array(StochasticPooling2D(2, inference="mean")(maps, training=training)).item() == 1e6
        )


@pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="It traces in TensorFlow")
@pytest.mark.parametrize("padding", ["valid", "same"])
def test_a_size_that_is_known_only_at_run_time(padding, rng):
    pool = StochasticPooling2D(3, padding=padding, return_switches=True)
    unpool = StochasticUnpooling2D(3, padding=padding)

    @tf.function(input_signature=[tf.TensorSpec((None, None, None, 2))])
    def both(maps):
        pooled, switches = pool(maps, training=True)
        return unpool(pooled, switches), switches

    maps = rng.normal(size=(2, 7, 9, 2)).astype("float32")
    unpooled, switches = map(array, both(maps))
    assert switches.sum() == 2 * (3 if padding == "same" else 2) * 3 * 2
    np.testing.assert_array_equal(unpooled, maps * switches)
