import numpy as np
from helpers import TINY, array, shapes
from scipy import special
from scipy.spatial import distance

import keras_dgdn as dgdn
from keras_dgdn.training.terms import contrast_cost


def test_the_contrast_is_a_cross_entropy_over_cosines(rng):
    codes, candidates = rng.normal(size=(2, 5, 3)).astype("float32")
    cosines = 1 - distance.cdist(codes, candidates, "cosine")
    expected = -np.diag(special.log_softmax(cosines / 0.5, axis=1))
    found = contrast_cost(codes, candidates, candidates, 0.5)
    np.testing.assert_allclose(array(found), expected, atol=1e-5)


def test_with_contrast_a_model_of_images_alone_distorts_them_and_learns_to_match():
    vae = dgdn.ImageVAE(
        (12, 12, 1), recipe=dgdn.Recipe(contrast_weight=1), architecture=TINY, seed=0
    )
    assert vae.augment == "upright"
    costs = vae.fit(shapes(96)[0], batch_size=32, steps=100, verbose=0).history["contrast"]
    assert costs[-1] < min(costs[0], np.log(32)) - 0.3
