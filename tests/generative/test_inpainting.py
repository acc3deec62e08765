import numpy as np
import pytest
from helpers import shapes
from scipy import ndimage

from keras_dgdn.generative.inpainting import Filler, random_holes


def test_unknown_pixels_are_inferred_and_never_read(trained, rng):
    x = shapes(60, seed=1)[0]
    missing = random_holes(x.shape, rng)
    filled = trained.inpaint(x, missing)
    np.testing.assert_array_equal(filled[~missing], x[~missing])
    np.testing.assert_array_equal(
        trained.inpaint(np.where(missing, np.nan, x), missing).astype("f"), filled
    )
    error, of_the_mean = (np.square(y - x)[missing].mean() for y in (filled, x.mean(axis=0)))
    assert error < 0.4 * of_the_mean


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
        return rng.random(pixels.shape, "float32")

    filler.fit(x[200:], useless)
    assert filler.blend.numpy() == pytest.approx([1, 0, 0], abs=0.05)
    known, hole = x[:, ~missing] - 0.5, x[:, missing] - 0.5
    best = known[:200] @ np.linalg.lstsq(known[200:], hole[200:])[0]
    found = filler.fill(x[:200], np.broadcast_to(missing, x[:200].shape), useless)[:, missing]
    assert np.square(found - 0.5 - hole[:200]).mean() < 1.05 * np.square(best - hole[:200]).mean()
