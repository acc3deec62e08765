"""Run by test_backends.py as `python devices.py CASE ...`. Prints what it found as JSON."""

import gc
import json
import sys
from unittest import mock

gc.set_threshold(100_000, 50, 50)
CASE = sys.argv[1]
if CASE == "jax-alone":
    sys.modules["tensorflow"] = None  # Importing it now fails.
elif CASE == "process":
    import jax

    address = f"127.0.0.1:{sys.argv[2]}"
    jax.distributed.initialize(address, 2, int(sys.argv[3]), coordinator_bind_address=address)
elif CASE == "mirrored":
    import tensorflow as tf

    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)

import keras  # noqa: E402
import numpy as np  # noqa: E402
from helpers import TINY, shapes  # noqa: E402

import keras_dgdn as dgdn  # noqa: E402
from keras_dgdn.layers import noise  # noqa: E402

X, Y = shapes(64)
FEW = np.where(np.arange(64) < 9, Y, -1)


def small_model(recipe="default"):
    network = TINY if CASE == "jax-alone" else "4@3/2, 4@5"  # Fewer stages compile sooner.
    return dgdn.LabeledVAE((12, 12, 1), 3, recipe=recipe, architecture=network, seed=0)


def weights(model):
    return np.concatenate(
        [np.ravel(w.numpy()) for w in model.weights if "pixel_scale" not in w.path]
    )


def updates():
    """What two steps do to every weight and running statistic, with the noise fixed.

    Labeled images come first in a batch, so two devices hold different numbers of them.
    """
    fixed = {"uniform": 0.3, "normal": 0.5}
    patches = {
        k: lambda shape, _, v=v: v * keras.ops.ones(shape, "float32") for k, v in fixed.items()
    }
    found = {}
    # The summary that follows the steps holds principal axes, whose signs rounding can flip.
    with mock.patch.multiple(noise, **patches), mock.patch.object(dgdn.LabeledVAE, "_summarize"):
        for recipe in ("default", "paper"):
            model = small_model(recipe)
            # Unlike Adam or a clipped gradient, plain SGD shows a gradient that is doubled.
            model.compile(keras.optimizers.SGD(1e-5))
            before = weights(model)
            model.fit(X, FEW, batch_size=32, epochs=1, steps_per_epoch=2, verbose=0)
            found[recipe] = (weights(model) - before).tolist()
    return found


def noise_gap():
    """In a real step, the mean gap between the noise of the batch's halves: 0 if they share it."""
    model, normal = small_model("paper"), noise.normal
    gap = model.objective.means["accuracy"]

    def spy(shape, generator):
        drawn = normal(shape, generator)
        if CASE == "mirrored":
            first = tf.distribute.get_replica_context().all_reduce("MEAN", drawn)
            second = drawn
        else:
            first, second = keras.ops.split(drawn, 2)
        record(keras.ops.abs(first - second))
        return drawn

    record = gap.update_state
    with mock.patch.object(noise, "normal", spy), mock.patch.object(gap, "update_state"):
        return model.fit(X, FEW, batch_size=32, steps=1, verbose=0).history["accuracy"][0]


def jax_alone():
    paper = small_model("paper")
    paper.fit(X, FEW, steps=2, validation_data=(X, Y), verbose=0)
    assert np.isfinite(paper.sample(2)).all()
    first, second = small_model(), small_model()
    for model in (first, second):
        model.fit(X, FEW, steps=300, batch_size=32, verbose=0)
    first.save(f"{sys.argv[2]}/model.keras")
    probabilities = first.predict(X, verbose=0)
    return {
        "repeatable": np.array_equal(weights(first), weights(second)),
        "accuracy": (probabilities.argmax(axis=1) == Y).mean(),
        "probabilities": probabilities[:4].tolist(),
    }


def data_parallel():
    found = {"one": updates()} if CASE == "data-parallel" else {}
    assert len(keras.distribution.list_devices()) == 2
    keras.distribution.set_distribution(keras.distribution.DataParallel())
    return found | {"two": updates(), "noise_gap": noise_gap()}


def mirrored():
    one = updates()
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    with strategy.scope():
        found = {"one": one, "two": updates(), "noise_gap": noise_gap()}
        model = small_model()
        model.compile()
    model.fit(X, FEW, steps=2, validation_data=(X, Y), verbose=0)
    model.export(f"{sys.argv[2]}/model.onnx")
    return found


print(json.dumps({"jax-alone": jax_alone, "mirrored": mirrored}.get(CASE, data_parallel)()))
