import types

import keras
import numpy as np
import pytest
from helpers import hottest
from scipy import ndimage
from sklearn.linear_model import LogisticRegression

import dgdn_runtime
import keras_dgdn as dgdn
from dgdn_runtime.preprocessing import Preprocessing
from keras_dgdn.data.folds import Folds
from keras_dgdn.data.images import Grouping
from keras_dgdn.features import places
from keras_dgdn.judging import by_place
from keras_dgdn.learners import fitting
from keras_dgdn.models.places import LEAST_STEPS
from keras_dgdn.tracing import numpy_ops
from keras_dgdn.training.batches import ArrayBatches

SHAPE, CENTRES = (42, 42, 1), np.array([(12, 12), (12, 30), (30, 21)])


def scans(count, seed=0):
    """Cloudy images under uneven light, whose class says where a shadow lies."""
    rng, y = np.random.default_rng(seed), np.arange(count) % 3
    clouds = ndimage.gaussian_filter(rng.normal(0, 70, (count, *SHAPE[:2])), (0, 2, 2))
    gaps = np.mgrid[: SHAPE[0], : SHAPE[1]] - CENTRES[y][:, :, None, None]
    x = rng.uniform(90, 170, (count, 1, 1)) + clouds - 35 * np.exp(-(gaps**2).sum(axis=1) / 18)
    return x.clip(0, 255).astype("uint8")[..., None], y


X, TRUTH = scans(240)
Y = np.where(np.arange(240) < 30, TRUTH, -1)


def untrained():
    quick = dgdn.Recipe(bound_weight=0, consistency_weight=0, augment="none", batch_size=16)
    model = dgdn.LabeledVAE(SHAPE, 3, recipe=quick, architecture="4@5/4, 8@3s/mean", seed=0)
    model.summarizes = False
    return model


def solve(x, y, grouping=None, weights=None):
    return by_place.solve(x, Preprocessing(x.shape[1:]), y, 3, Folds.of(y, grouping), weights)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """A trained model, and the labeled rows of each step."""
    model, shown, batch = untrained(), {}, ArrayBatches.__getitem__

    def noting(batches, step):
        x, y = batch(batches, step)
        shown[step] = set(batches.mixer.rows(step)[y >= 0])
        return x, y

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ArrayBatches, "__getitem__", noting)
        path = tmp_path_factory.mktemp("places") / "state.npz"
        fitting.fit(model, X, Y, checkpoint=path, steps=LEAST_STEPS)
    return model, shown


def test_the_default_beats_the_pixels_on_aligned_images(fitted):
    x, y = scans(300, seed=1)
    pixels = LogisticRegression(max_iter=500).fit(X[:30].reshape(30, -1) / 255, Y[:30])
    accuracy = np.mean(fitted[0].predict(x, verbose=0).argmax(axis=1) == y)
    assert accuracy >= pixels.score(x.reshape(300, -1) / 255, y) > 0.6


def test_the_network_learns_the_labels_that_judge_it_only_afterwards(fitted):
    shown, trial = fitted[1], set(solve(X, Y).trial.rows)
    early, late = (set().union(*map(shown.get, steps)) for steps in (range(105), range(115, 200)))
    assert len(trial) == 10
    assert (early, late) == (set(range(30)) - trial, set(range(30)))
    assert (Y[:30] == TRUTH[:30]).all()


def test_its_files_give_the_same_answers_and_their_heat_lies_on_the_shadow(fitted, tmp_path):
    model, (x, y) = fitted[0], scans(30, seed=1)
    model.save(tmp_path / "model.keras")
    model.export(tmp_path / "model.onnx", novelty=False)
    served, logits = dgdn_runtime.load(tmp_path / "model.onnx").predict(x), model.logits(x)
    for other in (dgdn.load(tmp_path / "model.keras"), model.plain_copy()):
        np.testing.assert_allclose(other.logits(x), logits, atol=1e-5)
    found = [each.probabilities for each in served]
    np.testing.assert_allclose(found, numpy_ops.softmax(logits), atol=1e-4)
    heats = np.array([each.heat for each in served])
    for number, centre in enumerate(CENTRES):  # One image's clouds can be as dark as its shadow.
        assert np.abs(hottest(heats[y == number].mean(axis=0), SHAPE[:2]) - centre).max() < 5


def test_a_run_that_stops_before_and_after_the_trial_ends_the_same(fitted, tmp_path):
    def stop(epoch, logs):
        if epoch in (2, 6):
            raise KeyboardInterrupt

    how = {"checkpoint": tmp_path / "state.npz", "steps": LEAST_STEPS}
    stopping = keras.callbacks.LambdaCallback(on_epoch_end=stop)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            fitting.fit(untrained(), X, Y, after=[stopping], **how)
    fitting.fit(model := untrained(), X, Y, **how)
    np.testing.assert_allclose(model.logits(X[:20]), fitted[0].logits(X[:20]), atol=1e-5)


def test_a_network_that_has_learned_the_labels_is_not_judged_on_them_again(fitted):
    model = dgdn.LabeledVAE.from_model(fitted[0], 3)
    model.summarizes = False
    model.fit(X, Y, steps=1, verbose=0)
    for ours, theirs in zip(model.places.weights, fitted[0].places.weights, strict=True):
        np.testing.assert_allclose(ours.numpy(), theirs.numpy(), atol=1e-6)


def test_the_hidden_labels_favour_whichever_answers_better(rng):
    y = np.arange(60) % 3
    good, poor = (rng.normal(size=(60, 3)) + 3 * np.eye(3)[y] * knows for knows in (1, 0))
    for network, own, winner in ((good, poor, 0), (poor, good, 1)):
        factors = by_place.Trial(np.arange(60), y, np.ones(60), own).factors(network)
        assert factors[winner] > 8 * factors[1 - winner]


def test_on_tiny_images_no_label_is_hidden_and_only_a_poor_network_gets_help(rng):
    x, labels = X[:, 3:39, 3:39], Y.copy()
    model = dgdn.LabeledVAE(x.shape[1:], 3, architecture="4@5/4, 8@3", seed=0)
    feed = types.SimpleNamespace(inputs=x, y=labels, grouping=None, weights=None, given_labels=True)
    feed.length, own = types.SimpleNamespace(steps=LEAST_STEPS), solve(x, Y).comparison.said
    for differing, helped in ((0.03, False), (0.3, True)):
        answers = (own + (rng.random(len(own)) < differing)) % 3
        model.places.tried.assign(0)
        modelled = types.SimpleNamespace(
            pixel_scale=model.pixel_scale, in_batches=lambda *_, said=answers: np.eye(3)[said]
        )
        (callback,) = model.places.learn(modelled, feed, None)
        assert (labels == Y).all()
        callback.on_train_end()
        assert model.places.counts == helped


def test_labels_that_only_their_groups_explain_give_the_places_no_say(rng):
    scenes = np.arange(120) // 4
    x, y = (
        X[scenes] + rng.integers(0, 3, (120, *SHAPE), "uint8"),
        rng.permutation(TRUTH[:30])[scenes],
    )
    assert solve(x, y)
    assert solve(x, y, Grouping(scenes, np.ones(120, bool))) is None


def test_a_trial_takes_whole_groups_and_no_label_without_weight():
    units, weights = np.arange(240) // 2, np.where(np.arange(240) < 6, 0.0, 1.0)
    rows = solve(
        X, np.where(units < 30, TRUTH, -1), Grouping(units, units >= 0), weights
    ).trial.rows
    assert rows.min() >= 6
    assert set(np.bincount(units[rows])) == {0, 2}


@pytest.mark.parametrize("shape", [(42, 42, 1), (5, 90, 3), (50, 41, 7)])
def test_any_image_has_the_same_features_in_numpy_and_keras(rng, shape):
    unit = rng.random((3, *shape), "float32")
    found = keras.ops.convert_to_numpy(
        places.describe(keras.ops, keras.ops.convert_to_tensor(unit))
    )
    np.testing.assert_allclose(found, places.describe(numpy_ops, unit), atol=1e-4)
    assert found.shape == (3, sum(map(np.prod, places.shapes(shape[2]))))
    assert solve(np.zeros((30, *shape), "uint8"), Y[:30]) is None
