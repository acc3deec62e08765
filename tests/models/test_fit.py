import keras
import numpy as np
import pytest
from helpers import TINY, array, shapes

import keras_dgdn as dgdn

BOUND = {"loss", "reconstruction", "code_kl", "switch_kl"}


def small_model(**options):
    return dgdn.LabeledVAE((12, 12, 1), 3, **{"architecture": TINY, "seed": 0} | options)


def accuracy(model):
    x, y = shapes(90, seed=1)
    return (model.predict(x, verbose=0).argmax(axis=1) == y).mean()


def test_twelve_labels_are_enough_and_every_term_is_shown(trained):
    assert accuracy(trained) > 0.95
    terms = BOUND | {"label", "label_softmax", "consistency", "latent_label", "accuracy"}
    history = trained.history.history
    assert set(history) == terms | {f"val_{name}" for name in terms}
    assert history["val_accuracy"][-1] > 0.95
    assert history["reconstruction"][-1] < history["reconstruction"][0]


@pytest.mark.parametrize(
    ("options", "labels", "terms"),
    [
        ({"head": "softmax"}, 96, BOUND | {"label", "consistency", "latent_label"}),
        (
            {"augment": "none"},
            96,
            BOUND | {"label", "label_softmax", "consistency", "latent_label"},
        ),
        ({"recipe": "paper"}, 48, BOUND | {"label", "nvil_baseline"}),
        ({"recipe": "paper", "head": "softmax"}, 96, BOUND | {"label", "nvil_baseline"}),
        ({"recipe": "vae-d"}, 48, BOUND - {"switch_kl"} | {"label"}),
    ],
)
def test_each_recipe_and_head_learns(options, labels, terms):
    x, y = shapes(96)
    y[labels:] = -1
    model = small_model(**options)
    model.compile(keras.optimizers.Adam(0.005))
    history = model.fit(x, y, steps=400, batch_size=32, verbose=0).history
    assert set(history) == terms | {"accuracy"}
    assert accuracy(model) > 0.85
    assert array(model.optimizer.learning_rate) == pytest.approx(0.005)


def test_the_paper_s_settings():
    model = small_model(recipe="paper")
    model.compile()
    optimizer, recipe = model.optimizer, model.recipe
    assert array(optimizer.learning_rate) == pytest.approx(2e-4)
    assert (optimizer.global_clipnorm, optimizer.weight_decay) == (5, None)
    assert (recipe.batch_size, recipe.labeled_share, recipe.draws) == (64, 0.5, 50)


def test_one_seed_gives_one_result():
    x, y = shapes(60)
    y[9:] = -1

    def weights(seed):
        model = small_model(seed=seed)
        model.fit(x, y, epochs=2, batch_size=16, verbose=0)
        return np.concatenate([w.ravel() for w in model.get_weights()])

    first = weights(5)
    np.testing.assert_array_equal(weights(5), first)
    assert not np.allclose(weights(6), first)


def test_lengths_the_schedule_and_keras_s_own_arguments():
    x, y = shapes(60)
    y[4:40] = -1
    model = small_model(recipe=dgdn.Recipe(steps=47))
    model.compile(metrics=["accuracy", keras.metrics.SparseTopKCategoricalAccuracy(3, name="top")])
    peak, rates = model.recipe.learning_rate, []
    spy = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda *_, **__: rates.append(
            float(array(model.optimizer.learning_rate))
        )
    )

    def steps_of(**options):
        rates.clear()
        model.fit(
            x, y, batch_size=8, callbacks=[spy, *options.pop("more", ())], verbose=0, **options
        )
        return len(rates)

    assert steps_of() == 47
    assert rates[0] < max(rates) == pytest.approx(peak, rel=0.01)
    assert rates[-1] < peak / 100
    assert model.history.history["top"][-1] == 1  # Unlabeled images are not counted as wrong.
    # 36 unlabeled images, 6 in a batch.
    assert steps_of(epochs=3, validation_split=1 / 3) == 18
    assert len(model.history.history["val_accuracy"]) == 3
    assert steps_of(epochs=3, initial_epoch=1, steps_per_epoch=4) == 8
    stop = keras.callbacks.EarlyStopping("loss", min_delta=1e9)
    assert steps_of(epochs=9, steps_per_epoch=2, more=[stop]) == 4
    assert steps_of(minutes=0.01) > 1
    assert array(model.optimizer.learning_rate) == pytest.approx(peak, rel=1e-4)
    plateau = keras.callbacks.ReduceLROnPlateau("loss", 0.5, patience=1, min_delta=1e9)
    steps_of(epochs=2, more=[plateau])
    assert array(model.optimizer.learning_rate) == pytest.approx(peak / 2, rel=1e-4)


def test_an_image_vae_works_on_the_scale_of_its_training_pixels():
    x = shapes(96)[0][..., 0].astype("uint16") * 10 + 1000
    vae = dgdn.ImageVAE((12, 12, 1), architecture=TINY, seed=0)
    assert set(vae.fit(x, steps=600, batch_size=32, verbose=0).history) == BOUND
    decoded, samples = vae.reconstruct(x), vae.sample(50)
    assert np.mean((decoded - x) ** 2) < 0.3 * np.mean((x.mean(axis=0) - x) ** 2)
    assert x.min() <= samples.min() < samples.max() <= x.max()
    assert not np.array_equal(vae.sample(50), samples)
    np.testing.assert_allclose(vae.predict(x, verbose=0), vae.encode(x), atol=1e-4)


def test_a_loss_that_turns_nan_stops_the_run():
    model = small_model(recipe="vae-d")
    model.compile(keras.optimizers.SGD(1e9))
    with pytest.raises(FloatingPointError, match=r"loss turned (nan|inf) at step \d of epoch 1"):
        model.fit(*shapes(16), steps=1000, verbose=0)


@pytest.mark.parametrize("options", [{"dtype": "mixed_bfloat16"}, {"jit_compile": True}])
@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_mixed_precision_and_xla(recipe, options, tmp_path):
    model = small_model(recipe=recipe, dtype=options.get("dtype"))
    model.compile(keras.optimizers.Adam(0.005), jit_compile=options.get("jit_compile", False))
    x, y = shapes(96)
    model.fit(x, y, steps=400, batch_size=32, verbose=0)
    assert model.jit_compile == options.get("jit_compile", False)
    assert accuracy(model) > 0.85
    if "dtype" in options:
        drawn = model.encoder.draw(keras.ops.cast(x / 255, "float32"))
        assert drawn.pooled[0].values.dtype == "bfloat16"
        exact = (
            drawn.pooled[0].log_q[0],
            drawn.mean,
            drawn.log_deviation,
            model.decoder.decode(drawn.code),
        )
        assert [tensor.dtype for tensor in exact] == ["float32"] * 4
        model.export(tmp_path / "model.onnx")
