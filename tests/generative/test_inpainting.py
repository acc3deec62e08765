import numpy as np
import pytest
from helpers import TINY, shapes
from scipy import fft, ndimage

import keras_dgdn as dgdn
from keras_dgdn.generative.inpainting import Filler, random_holes
from keras_dgdn.generative.matching import match


@pytest.mark.parametrize("tuned", [True, False])
def test_unknown_pixels_are_inferred_and_never_read(trained, rng, tuned):
    if not tuned:  # As in a run's model.
        trained = trained.plain_copy()
        trained.filler.blend.assign(np.zeros(5))
    x = shapes(60, seed=1)[0]
    missing = random_holes(x.shape, rng)
    filled = trained.inpaint(x, missing)
    np.testing.assert_array_equal(filled[~missing], x[~missing])
    np.testing.assert_array_equal(
        trained.inpaint(np.where(missing, np.nan, x), missing).astype("f"), filled
    )
    error, of_the_mean = (np.square(y - x)[missing].mean() for y in (filled, x.mean(axis=0)))
    assert error < 0.4 * of_the_mean


def test_what_is_usually_where_fills_a_hole_as_well_as_a_regression(rng, tmp_path):
    """Far pixels decide these holes, which a field of independent waves cannot know."""
    patterns, missing = rng.normal(0, 0.05, (6, 144)), np.zeros((12, 12, 1), bool)
    missing[3:8, 5:10] = True
    x = 0.5 + rng.normal(size=(1100, 6)) @ patterns + rng.normal(0, 0.03, (1100, 144))
    x = x.clip(0, 1).reshape(-1, 12, 12, 1).astype("float32")
    model = dgdn.ImageVAE((12, 12, 1), architecture=TINY, seed=0)
    model.fit(x[100:], steps=2, verbose=0)
    known, hole = x[:, ~missing] - 0.5, x[:, missing] - 0.5
    best = known[:100] @ np.linalg.lstsq(known[100:], hole[100:])[0]
    filled = model.inpaint(x[:100], missing)
    error = np.square(filled - x[:100])[:, missing].mean()
    assert error < 1.05 * np.square(best - hole[:100]).mean()
    model.save(tmp_path / "m.keras")
    np.testing.assert_array_equal(dgdn.load(tmp_path / "m.keras").inpaint(x[:100], missing), filled)


def test_a_model_of_an_earlier_release_fills_as_it_did():
    x, missing = np.zeros((1, 28, 28), "uint8"), np.zeros((28, 28), bool)
    x[:, 4:24, 12:15], missing[10:16, 10:16] = 255, True
    found = dgdn.from_preset("mnist-vae").inpaint(x, missing)[0, 12, 10:16]
    assert found == pytest.approx([14.2, 31.6, 134.0, 192.1, 234.7, 72.5], abs=1)


def test_masks_broadcast(trained):
    x, rows = shapes(3)[0][..., 0], np.arange(12)[:, None] > 8
    np.testing.assert_array_equal(
        trained.inpaint(x, rows), trained.inpaint(x[..., None], rows[..., None])[..., 0]
    )
    np.testing.assert_array_equal(trained.inpaint(x, False), x)
    assert np.ptp(trained.inpaint(x, True), axis=0).max() < 1e-3
    with pytest.raises(ValueError, match="`missing` to be boolean"):
        trained.inpaint(x, rows.astype(int))
    with pytest.raises(ValueError, match=r"broadcast to the images' shape, \(3, 12, 12\)"):
        trained.inpaint(x, np.ones(5, bool))


def test_on_gaussian_images_the_field_is_as_good_as_the_full_covariance(rng):
    noise = ndimage.gaussian_filter(rng.normal(size=(3000, 8, 6, 3)), (0, 1, 1, 0.7))
    x = (0.5 + 0.5 * noise + rng.normal(0, 0.005, noise.shape)).astype("float32")
    filler, missing = Filler((8, 6, 3)), np.zeros((8, 6, 3), bool)
    missing[2:5, 1:4] = True

    def useless(pixels, _):
        return list(rng.random((1, *pixels.shape), "float32"))

    filler.fit(x[200:])
    blend = filler.best_blend(x[200:], np.zeros(x[200:].shape, bool), useless)
    assert [blend[:3].sum(), *blend[3:]] == pytest.approx([1, 0, 0], abs=0.05)
    known, hole = x[:, ~missing] - 0.5, x[:, missing] - 0.5
    best = known[:200] @ np.linalg.lstsq(known[200:], hole[200:])[0]
    found = filler.fill(x[:200], np.broadcast_to(missing, x[:200].shape), useless, blend)[
        :, missing
    ]
    assert np.square(found - 0.5 - hole[:200]).mean() < 1.05 * np.square(best - hole[:200]).mean()


def test_the_field_is_solved_on_images_as_smooth_as_photographs(rng):
    noise = ndimage.gaussian_filter(rng.normal(size=(40, 20, 20, 3)), (0, 2, 2, 1))
    x, filler = (0.5 + 3 * noise).astype("float32"), Filler((20, 20, 3))
    filler.fit(x)
    mean, colours, precisions, _ = filler.get_weights()
    units = np.eye(mean.size).reshape(-1, *mean.shape) @ colours
    waves = fft.dctn(units, axes=(1, 2), norm="ortho").reshape(mean.size, -1)
    missing = random_holes(x[:1].shape, rng)
    hole, gap = missing.ravel(), (x[0] - mean).ravel()
    rows = waves[hole] * precisions.ravel() @ waves.T
    exact = -np.linalg.solve(rows[:, hole], rows[:, ~hole] @ gap[~hole])
    np.testing.assert_allclose((filler.smooth(x[:1], missing) - mean)[missing], exact, atol=0.01)


def test_a_match_follows_the_samples_that_agree_with_the_known_pixels(rng):
    """The halves of an image are equal if it is dark, and mirror each other if it is bright."""
    left = rng.uniform(0.1, 0.9, (2000, 1, 1, 1))
    samples = np.concatenate([left, np.minimum(left, 1 - left)], axis=2).astype("f")
    pixels = np.float32([[0.3, 0.9], [0.8, 0.9]]).reshape(2, 1, 2, 1)
    missing = np.broadcast_to(np.array([[False], [True]]), pixels.shape)
    assert match(pixels, missing, samples)[missing] == pytest.approx([0.3, 0.2], abs=0.01)
