import numpy as np
import pytest
from helpers import TWO_POOLS, shapes

import keras_dgdn as dgdn
from keras_dgdn.report import pictures


def kinds(images):
    """Bar, pole or box, by how far the bright pixels spread each way."""
    ink = np.maximum(images[..., 0] - images.max(axis=(1, 2))[..., None] / 2, 0)
    places, spreads = np.arange(12), []
    for profile in (ink.sum(axis=2), ink.sum(axis=1)):
        shares = profile / profile.sum(axis=1, keepdims=True)
        spreads.append(shares @ places**2 - (shares @ places) ** 2 + 0.1)
    ratio = spreads[1] / spreads[0]
    return np.select([ratio > 2, ratio < 0.5], [0, 1], 2)


def test_samples_have_the_class_that_was_asked_for(trained):
    x, y = shapes(150)
    assert (kinds(x.astype(float)) == y).all()
    assert (kinds(trained.sample(150, y, seed=0)) == y).mean() > 0.7
    np.testing.assert_array_equal(trained.sample(4, "pôle", seed=1), trained.sample(4, 1, seed=1))
    assert not np.array_equal(trained.sample(4), trained.sample(4))
    for label in ("cat", 3, -1, 1.0, [[0]], [0, 1]):
        with pytest.raises(ValueError, match="`label`"):
            trained.sample(1, label)
    with pytest.raises(ValueError, match=r"codes of shape \(n, 64\)"):
        trained.decode(np.zeros(64))


def test_pictures_show_what_the_methods_give(trained):
    x = shapes(30)[0]
    found = dgdn.pictures(trained, x)
    assert set(found) == {"reconstructions", "samples", "interpolations", "walks", "plane"} | {
        "dictionary_1",
        "dictionary_2",
        "dictionary_3",
        "switches",
    }

    def tile(name, row, column):
        return np.array(found[name])[50 * row :: 4, 50 * column :: 4][:12, :12, None].astype(float)

    decoded = trained.decode(trained.encode(x))
    np.testing.assert_array_equal(tile("reconstructions", 0, 3), x[3])
    np.testing.assert_allclose(tile("reconstructions", 1, 3), trained.reconstruct(x)[3], atol=1)
    np.testing.assert_allclose(tile("interpolations", 1, 11), decoded[3], atol=1)
    np.testing.assert_allclose(tile("walks", 5, 3), decoded[0], atol=1)
    centre = trained.decode(trained.encode(x).mean(axis=0, keepdims=True))[0]
    np.testing.assert_allclose(tile("plane", 6, 6), centre, atol=1)


def test_the_lowest_dictionary_is_drawn_as_it_is_and_flat_images_leave_switches_open():
    vae = dgdn.ImageVAE((12, 12, 3), recipe="paper", architecture=TWO_POOLS, seed=0)
    elements = np.moveaxis(vae.decoder.stages[0].dictionary.numpy(), 3, 0)
    expected = 0.5 + elements / np.abs(elements).max(axis=(1, 2, 3), keepdims=True) / 2
    np.testing.assert_allclose(pictures._dictionary(vae, 0), expected, atol=1e-5)
    np.testing.assert_allclose(next(pictures._uncertainty(vae, np.zeros((1, 12, 12, 3)))), 1, 1e-5)
