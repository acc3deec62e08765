import numpy as np
from helpers import array

from keras_dgdn.layers import StochasticUnpooling2D


def test_without_switches_each_place_is_as_likely():
    maps = array(StochasticUnpooling2D((2, 3), seed=0)(np.full((30_000, 1, 1, 1), 5.0)))
    assert ((maps == 5).sum(axis=(1, 2, 3)) == 1).all()
    np.testing.assert_allclose((maps == 5).mean(axis=0), 1 / 6, atol=0.01)


def test_no_value_is_lost_in_the_padding():
    layer = StochasticUnpooling2D(2, padding="same", output_size=(3, 3), seed=0)
    maps = array(layer(np.ones((20_000, 2, 2, 1))))
    assert (maps.sum(axis=(1, 2, 3)) == 4).all()
    expected = np.outer([0.5, 0.5, 1], [0.5, 0.5, 1])
    np.testing.assert_allclose(maps.mean(axis=0)[..., 0], expected, atol=0.015)
