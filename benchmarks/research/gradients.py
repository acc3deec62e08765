"""The variance of each estimator of the bound's gradient, on one batch of a partly trained model.

Usage: python -m benchmarks.research.gradients mnist.npz

A variance is summed over the weights that set the distribution in question: the dense VAE's code
layer, or the pooling MLP of the paper's network.
"""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

import keras_dgdn as dgdn
from benchmarks.common import flags
from benchmarks.common.timing import hardware
from benchmarks.sets.arrays import read_all
from keras_dgdn.layers import blocks
from keras_dgdn.layers.gaussian_code import code_kl, log_normal
from keras_dgdn.layers.stochastic_pooling import Pooled
from keras_dgdn.models.encoder import Posterior
from keras_dgdn.training.terms import bernoulli_cost

BATCH, DRAWS = 32, 100


def report(name: str, cost: Callable[[], Any], weights: list[Any]) -> None:
    """`cost` gives, for each image, a number whose gradient is one draw of the estimator."""

    def gradient() -> np.ndarray:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(cost())
        return np.concatenate([each.numpy().ravel() for each in tape.gradient(loss, weights)])

    variance = np.var([gradient() for _ in range(DRAWS)], axis=0, ddof=1).sum()
    print(f"{name}: {variance:.3g}", flush=True)


def for_the_code(x: np.ndarray, steps: int) -> None:
    model = dgdn.lecture.DenseVAE(x.shape[1:], seed=0)
    model.fit(x, steps=steps, verbose=0)
    pixels = model.binarized(model.flat_pixels(x[:BATCH]))

    def cost(kind: str, baseline: Any = 0.0) -> Any:
        posterior = model.posterior(pixels)
        code = model.code.draw(*posterior)
        if kind == "reparameterized":
            return bernoulli_cost(pixels, model.decoder(code)) + code_kl(*posterior)
        code = tf.stop_gradient(code)
        signal = bernoulli_cost(pixels, model.decoder(code)) - baseline
        return signal * log_normal(code, *posterior) + code_kl(*posterior)

    posterior, weights = model.posterior(pixels), model.code.trainable_weights
    costs = [
        bernoulli_cost(pixels, model.decoder(model.code.draw(*posterior))) for _ in range(DRAWS)
    ]
    report("Code, REINFORCE", lambda: cost("score"), weights)
    report(
        "Code, REINFORCE less each image's mean cost",
        lambda: cost("score", np.mean(costs, 0)),
        weights,
    )
    report("Code, reparameterized", lambda: cost("reparameterized"), weights)


def gumbel_softmax(pool: Any, maps: Any, temperature: float) -> Pooled:
    places, log_q = blocks.cut(maps, pool.pool_size, pool.padding), pool.expect(maps).log_q
    gumbel = -tf.math.log(-tf.math.log(tf.random.uniform(tf.shape(log_q), 1e-20)))
    soft = tf.unstack(tf.nn.softmax((tf.stack(log_q) + gumbel) / temperature, axis=0))
    switches = blocks.join(soft, pool.pool_size, maps.shape[1:3], pool.padding)
    return Pooled(blocks.weighted_total(soft, places), switches, None, log_q)


def for_the_switches(x: np.ndarray, steps: int) -> None:
    model: Any = dgdn.ImageVAE(x.shape[1:], recipe="paper", seed=0)
    model.fit(x, steps=steps, verbose=0)
    pixels, (lower, upper) = model.modelled.to_unit(x[:BATCH]), model.encoder.stages
    maps, code, nvil = lower.maps(pixels), model.encoder.code, model.objective.nvil

    def cost(pooled: Pooled) -> Any:
        top = upper.infer(lower.finish(pooled.values))
        mean, spread = code.distribution(top)
        drawn = Posterior(code.draw(mean, spread), mean, spread, [pooled, None], top)
        terms = model.objective.bound_terms(model.decoder, pixels, drawn, None)
        return sum(term.cost for term in terms.values())

    def by_score(centred: bool) -> Any:
        found = cost(pooled := lower.pool.draw(maps, straight_through=False))
        if not centred:
            return found + tf.stop_gradient(found) * pooled.log_probability
        return found + nvil(pixels, found, pooled.log_probability)[0]

    def relaxed(temperature: float) -> Any:
        return cost(gumbel_softmax(lower.pool, maps, temperature))

    estimators: dict[str, Callable[[], Any]] = {
        "REINFORCE": lambda: by_score(False),
        "NVIL": lambda: by_score(True),
        "straight-through": lambda: cost(lower.pool.draw(maps)),
    }
    estimators |= {f"Gumbel-softmax at {t}": functools.partial(relaxed, t) for t in (0.1, 1.0)}
    for name, estimator in estimators.items():
        report(f"Switches, {name}", estimator, lower.pool.trainable_weights)


def main() -> None:
    parser = flags.parser(__doc__)
    parser.add_argument("data", type=Path, help=flags.NPZ)
    parser.add_argument("--steps", type=int, default=500)
    args = parser.parse_args()
    print(hardware(), vars(args), flush=True)
    tf.random.set_seed(0)
    x = read_all(args.data)[0]
    for_the_code(x, args.steps)
    for_the_switches(x, args.steps)


if __name__ == "__main__":
    main()
