import numpy as np
from helpers import array
from hypothesis import given
from hypothesis import strategies as st
from keras import ops

from keras_dgdn.models.decoder import deconvolve

sides = st.tuples(st.integers(1, 8), st.integers(1, 8))


@given(sides, sides, st.integers(1, 5), st.sampled_from(["valid", "same"]))
def test_deconvolve_is_a_transposed_convolution(size, kernel, channels, padding):
    random = np.random.default_rng(0)
    maps = ops.convert_to_tensor(random.normal(size=(2, *size, 3)), "float32")
    dictionary = ops.convert_to_tensor(random.normal(size=(*kernel, channels, 3)), "float32")
    expected = array(ops.conv_transpose(maps, dictionary, padding=padding))
    np.testing.assert_allclose(array(deconvolve(maps, dictionary, padding)), expected, atol=1e-4)
