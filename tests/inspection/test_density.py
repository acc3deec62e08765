import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from keras_dgdn.learning import guarding, limits, modes, products
from keras_dgdn.learning.density import Density, Gaussian
from keras_dgdn.tracing import numpy_ops


def test_a_patch_between_two_looks_is_surprising(rng):
    looks = np.float32([[-9, 0, 0], [9, 0, 0]])
    patches = looks.repeat(500, axis=0) + rng.normal(size=(1000, 3)).astype("float32")
    new = np.float32([[*looks, [0, 0, 0]]])
    *usual, between = modes.fit(patches, 8, True).log_distances(numpy_ops, new)[0]
    assert between > max(usual) + 2


def test_a_stored_gaussian_gives_a_mahalanobis_distance_and_the_switches_follow_it(rng):
    patches, means, whitening = (rng.normal(size=size) for size in [(30, 6, 4), (6, 4), (4, 4)])
    rest = patches - means
    expected = np.einsum("npi,ij,npj->np", rest, whitening @ whitening.T, rest) / 4 + 1e-4
    found = Density(means, Gaussian(whitening)).places(numpy_ops, patches.reshape(30, -1))
    np.testing.assert_allclose(np.exp(found.log_surprise), expected, rtol=2e-3)
    for kind, power in enumerate((8, 3)):
        shares = expected**power / (expected**power).sum(axis=1, keepdims=True)
        np.testing.assert_allclose(found.switches[:, kind], shares, atol=5e-3)


@pytest.mark.parametrize("count", [20, 200])
def test_about_one_new_good_image_in_a_hundred_is_above_the_limit(rng, count):
    lines = np.array([limits.line(rng.normal(size=count)) for _ in range(500)])
    above = special.ndtr(-(lines[:, 0] + limits.LIMIT / lines[:, 1]))
    assert 0.005 < above.mean() < 0.014


@given(st.integers(1, 10), st.floats(6, 1000))
def test_a_few_strays_hardly_move_the_threshold(count, height):
    scores = np.random.default_rng(0).normal(size=200)
    centre, factor = limits.line(np.append(scores, [height] * count))
    assert 2.3 < centre + limits.LIMIT / factor < 3.3


@given(st.lists(st.integers(15, 60), min_size=1, max_size=4), st.integers(0, 3))
def test_each_cluster_is_a_product_and_a_few_odd_images_are_none(sizes, odd):
    rng, truth = np.random.default_rng(0), np.repeat(np.arange(len(sizes) + 1), [*sizes, odd])
    summaries = np.float32(rng.normal(size=(len(truth), 32)) + 40 * np.eye(32)[truth])
    found = products.centres(summaries, np.arange(len(truth)))
    numbers = products.numbers(products.chooser(found), summaries[: sum(sizes)])
    assert len(found) == len(set(numbers)) == len(set(zip(numbers, truth, strict=False)))
    assert len(found) == len(sizes)


@given(st.lists(st.floats(-50, 50), min_size=3, max_size=3), st.floats(-9, 30), st.integers(0, 2))
def test_no_classifier_passes_what_the_good_images_flag(row, surprise, good):
    logits = np.array([row])
    found = guarding.guarded(numpy_ops, logits, np.array([[surprise]]), good)
    assert found[0, good] <= logits[0, good]
    assert np.array_equal(np.delete(found, good), np.delete(logits, good))
    assert surprise <= limits.LIMIT + 1e-3 or found.argmax() != good
