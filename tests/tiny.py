"""A model small enough to enumerate every switch, and its decoder written again in NumPy.

The image is one row of five pixels. The lower layer has two blocks of two places and the upper has
one, which makes 2 ** 3 settings of the switches.
"""

import itertools

import numpy as np
from scipy import stats

import keras_dgdn as dgdn

PIXELS = np.array([0.9, 0.1, 0.6, 0.3, 1.0])
NETWORK = "1@2/2, 1@1/2, 1@1"
SETTINGS = list(itertools.product(range(2), repeat=3))


def tiny_model(**changes):
    """Five pixels → 4 values → pool to 2 → 2 values → pool to 1 → a code of 1."""
    recipe = dgdn.Recipe.paper(precision=3.0, **changes)
    model = dgdn.LabeledVAE((1, 5, 1), 2, recipe=recipe, architecture=NETWORK, seed=0)
    rng = np.random.default_rng(3)
    for part in (model.encoder, model.decoder, model.head):
        for variable in part.trainable_weights:
            if variable is not model.decoder.log_precision:
                wide = variable.name.startswith(("mean", "deviation"))
                variable.assign(rng.normal(0, 0.2 if wide else 1, variable.shape))
    model.encoder.stages[1].kernel.assign([[[[1.5]]]])
    return model


def with_dictionary(model, lowest=(1.0, -0.6), gain=1.5):
    for stage, values in zip(model.decoder.stages, (lowest, gain, 1.0), strict=True):
        stage.dictionary.assign(np.reshape(values, stage.dictionary.shape))
    return model


def enumerated(model):
    """For each of `SETTINGS`: p(X, z), and the mean and variance of the code given both."""
    d1, d2, d3 = (stage.dictionary.numpy().ravel() for stage in model.decoder.stages)
    alpha, found = float(np.exp(model.decoder.log_precision.numpy())), []
    for a, b, c in SETTINGS:
        column = np.convolve(np.eye(4)[2 * c + (a, b)[c]] * d2 * d3, d1)
        covariance = np.outer(column, column) + np.eye(5) / alpha
        variance = 1 / (1 + alpha * column @ column)
        joint = stats.multivariate_normal(cov=covariance).pdf(PIXELS) / 8
        found.append((joint, variance * alpha * column @ PIXELS, variance))
    return np.array(found).T
