"""The objective against exact values, on a model small enough to enumerate every switch.

The reference is equations 1 to 9 written again, in NumPy and float64.
"""

import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import TINY, array, shapes
from tiny import PIXELS, tiny_model

import keras_dgdn as dgdn

COPIES = 200_000


def parameters(model):
    parts = (model.encoder, model.decoder, model.head)
    return [variable for part in parts for variable in part.trainable_weights]


def exact_terms(model, values, label):
    """Each term's expectation: a sum over the switches, and quadrature over the code."""

    def w(variable):
        return values[id(variable)]

    def q(stage, pair):
        # The row is the top of a 2×2 block whose lower half is padding.
        eta = (w(stage.pool.logit_kernel) @ np.tanh(w(stage.pool.hidden_kernel) @ [*pair, 0, 0]))[
            :2
        ]
        return np.exp(eta) / np.exp(eta).sum()

    (e1, e2, e3), (d1, d2, d3), code = (
        model.encoder.stages,
        model.decoder.stages,
        model.encoder.code,
    )
    epsilon = np.linspace(-7, 7, 2801)
    density = np.exp(-(epsilon**2) / 2) / np.exp(-(epsilon**2) / 2).sum()
    totals = dict.fromkeys(["reconstruction", "code_kl", "switch_kl", "label"], 0.0)
    first = np.correlate(PIXELS, w(e1.kernel).ravel()).reshape(2, 2)
    for a, b, c in itertools.product(range(2), repeat=3):
        second = np.array([first[0, a], first[1, b]]) * w(e2.kernel).item()
        chance = q(e1, first[0])[a] * q(e1, first[1])[b] * q(e2, second)[c]
        top = second[c] * w(e3.kernel).item()
        hidden = np.tanh(top * w(code.hidden_kernel).ravel() + w(code.hidden_bias).ravel())
        mean = hidden @ w(code.mean_kernel).ravel() + w(code.mean_bias).item()
        log_deviation = hidden @ w(code.deviation_kernel).ravel() + w(code.deviation_bias).item()
        s = mean + np.exp(log_deviation) * epsilon
        sparse = np.zeros(4)
        sparse[2 * c + (a, b)[c]] = w(d3.dictionary).item() * w(d2.dictionary).item()
        decoded = s[:, None] * np.convolve(sparse, w(d1.dictionary).ravel())
        alpha = np.exp(w(model.decoder.log_precision))
        pixel_cost = 0.5 * (alpha * (PIXELS - decoded) ** 2 - np.log(alpha / (2 * np.pi)))
        decisions = s[:, None] * w(model.head.linear.kernel) + w(model.head.linear.bias)
        hinges = np.maximum(1 - np.where(np.arange(2) == label, 1, -1) * decisions, 0)
        totals["reconstruction"] += chance * density @ pixel_cost.sum(axis=1)
        totals["code_kl"] += chance * density @ (0.5 * (s**2 - epsilon**2) - log_deviation)
        totals["switch_kl"] += chance * np.log(chance * 8)
        totals["label"] += chance * density @ (2 * hinges.sum(axis=1))
    return totals


def exact_loss(model, values):
    """Minus equation 11 per image, for a batch with ρ = 1/4, so that ξ = 5 / (2 × 1/4)."""
    terms = exact_terms(model, values, label=1)
    return (
        terms["reconstruction"] + terms["code_kl"] + terms["switch_kl"] + 0.25 * 10 * terms["label"]
    )


def values_of(model):
    return {id(variable): array(variable).astype("float64") for variable in parameters(model)}


def batch():
    x = np.tile(255 * PIXELS.reshape(1, 1, 5, 1), (COPIES, 1, 1, 1)).astype("float32")
    return x, np.where(np.arange(COPIES) % 4 == 0, 1, -1)


def loss_of(model, x, y, training=False):
    return model.compute_loss(x, y, model(x, training=True), training=training)


def test_the_bound_matches_the_exact_value():
    model = tiny_model()
    loss = array(loss_of(model, *batch()))
    exact = exact_terms(model, values_of(model), label=1)
    assert exact["switch_kl"] > 0.05
    for name, value in exact.items():
        assert array(model.objective.means[name].result()) == pytest.approx(value, rel=0.01), name
    assert loss == pytest.approx(exact_loss(model, values_of(model)), rel=0.005)


def exact_gradient(model):
    values, found = values_of(model), []
    for variable in parameters(model):
        for index in np.ndindex(*variable.shape):
            step = np.zeros(variable.shape)
            step[index] = 1e-4
            ends = [
                exact_loss(model, values | {id(variable): values[id(variable)] + d})
                for d in (step, -step)
            ]
            found.append((ends[0] - ends[1]) / 2e-4)
    return np.array(found)


def gradient_for_the_optimizer(model, deviation):
    """The mean over many draws, and which of its values belong to the pooling MLPs."""
    nvil = model.objective.nvil
    nvil.mean.assign(exact_loss(model, values_of(model)))
    nvil.variance.assign(deviation**2)
    nvil.baseline.kernel.assign(np.random.default_rng(0).normal(0, 0.05 / deviation, (100, 1)))
    with tf.GradientTape() as tape:
        loss = sum(loss_of(model, *batch()) for _ in range(4)) / 4
    found = np.concatenate([array(g).ravel() for g in tape.gradient(loss, parameters(model))])
    pools = np.concatenate([np.full(array(v).size, "pool" in v.path) for v in parameters(model)])
    return found, pools


def gap(found, wanted):
    return np.linalg.norm(found - wanted) / np.linalg.norm(wanted)


@pytest.mark.parametrize("deviation", [1.0, 1000.0])
def test_with_nvil_the_optimizer_receives_the_exact_gradient(deviation):
    exact = exact_gradient(model := tiny_model())
    found, pools = gradient_for_the_optimizer(model, deviation)
    assert gap(found[pools], exact[pools]) < 0.05
    assert gap(found[~pools], exact[~pools]) < 0.05


def test_scaled_nvil_shortens_the_pooling_gradient_and_keeps_its_direction():
    exact = exact_gradient(model := tiny_model(estimator="nvil_scaled"))
    found, pools = gradient_for_the_optimizer(model, 1000.0)
    assert gap(found[pools], exact[pools] / 1000) < 0.05


def test_the_open_choices_of_the_encoder(rng):
    changes = {"activation": "relu", "centre": 0.5, "code_deviation": 0.01, "mlp_scale": 1000.0}
    recipe = dgdn.Recipe.paper(**changes)
    encoder = dgdn.ImageVAE((12, 12, 1), recipe=recipe, architecture=TINY, seed=0).encoder
    pixels, lowest = rng.random((4, 12, 12, 1), "float32"), encoder.stages[0]
    drawn, largest = encoder.draw(pixels), lowest.max_pool(lowest.maps(pixels - 0.5))
    np.testing.assert_allclose(array(drawn.pooled[0].values), array(largest), atol=0.02)
    np.testing.assert_allclose(np.exp(array(drawn.log_deviation)), 0.01, rtol=1e-5)
    assert array(drawn.top).min() < 0


def test_nvil_s_baseline_learns_what_the_image_says_about_the_cost():
    x = np.repeat(np.float32([0, 255]), 32)[:, None, None, None] * np.ones((1, 6, 6, 1), "float32")
    vae = dgdn.ImageVAE((6, 6, 1), recipe="paper", architecture="2@3/2, 2@2", seed=0)
    vae.encoder.trainable = vae.decoder.trainable = False
    vae.compile(keras.optimizers.Adam(0.003))
    errors = vae.fit(x, steps=200, verbose=0).history["nvil_baseline"]
    assert errors[-1] < 0.2  # It is 1 for a baseline that knows only the running mean.


@pytest.mark.parametrize("head", ["svm", "softmax"])
def test_an_unlabeled_image_adds_nothing_to_the_label_term(head):
    x, y = shapes(8)
    y[4:] = -1
    other = np.concatenate([x[:4], 255 - x[4:]])

    def label_term_and_gradient(images, labels):
        model = dgdn.LabeledVAE(
            (12, 12, 1), 3, head=head, recipe="paper", architecture=TINY, seed=0
        )
        with tf.GradientTape() as tape:
            loss = loss_of(model, images, labels)
        gradient = tape.gradient(loss, model.head.linear.kernel)
        return array(model.objective.means["label"].result()), array(gradient)

    term, gradient = label_term_and_gradient(x, y)
    assert term > 0
    assert gradient.any()
    np.testing.assert_equal(label_term_and_gradient(other, y), (term, gradient))
    np.testing.assert_equal(label_term_and_gradient(x, np.full(8, -1)), (0, 0 * gradient))


def test_the_default_recipe_is_a_dgdn():
    """Switches are drawn, and the bound trains both the decoder and the encoder."""
    x, _ = shapes(16)
    model = dgdn.LabeledVAE((12, 12, 1), 3, architecture=TINY, seed=0)
    first, second = (
        model.encoder.draw(keras.ops.cast(x / 255, "float32")).pooled[0] for _ in range(2)
    )
    assert 0 < (array(first.switches) != array(second.switches)).mean() < 0.5
    prior = model.decoder.stages[0].prior.logit_kernel  # It starts at zero, hiding what is below.
    prior.assign(prior + 0.01 * np.arange(prior.shape[3]))
    with tf.GradientTape() as tape:
        loss = loss_of(model, x, np.full(16, -1), training=True)
    wanted = [*model.decoder.trainable_weights, *(stage.kernel for stage in model.encoder.stages)]
    assert all(array(gradient).any() for gradient in tape.gradient(loss, wanted))


def test_the_bound_s_latent_label_is_taken_on_its_own_unlabeled_images():
    model = dgdn.LabeledVAE((12, 12, 1), 3, architecture=TINY, seed=0)
    code = np.random.default_rng(0).normal(0, 3, (4, 64)).astype("f")
    labels = np.array([-1, -1, 0, -1])
    predicted = np.float32([[0.8, 0.2, 0], [0.4, 0.3, 0.3], [1, 0, 0], [1, 0, 0]])
    term = model.objective._label_terms(model.head, code, labels, predicted, 3, False)
    log_p = array(keras.ops.log_softmax(model.head.logits(model.head(code))))
    # The second image is unsure, the third has a label, and the fourth is not the bound's.
    expected = [-np.dot([16 / 17, 1 / 17, 0], log_p[0]), 0, 0]
    np.testing.assert_allclose(array(term["latent_label"].cost), expected, rtol=1e-5)
