import numpy as np
from helpers import array, marked

import keras_dgdn as dgdn
from keras_dgdn.training.masking import HIDDEN, Masking


def test_masking_hides_whole_pixels_of_most_images():
    hidden = array(Masking(0.6, seed=0)(np.zeros((400, 10, 20, 3), "float32"))) == HIDDEN
    np.testing.assert_array_equal(hidden.all(axis=3), hidden.any(axis=3))
    shares = hidden.mean(axis=(1, 2, 3))
    assert 0.65 < (shares > 0).mean() < 0.85
    assert 0.3 < shares.max() < 0.7


def hides(model):
    """Whether the encoder sees anything but the batch's own pixels in a step of training."""
    x, seen, draw = marked(32, model.image_shape[:2])[0], [], model.encoder.draw
    model.encoder.draw = lambda pixels, *others: seen.append(array(pixels)) or draw(pixels, *others)
    model.compute_loss(x, np.arange(32) % 2, model(x))
    return not np.isin(np.round(255 * seen[0], 2), x).all()


def test_without_augmentation_a_classifier_sees_its_images_whole():
    def classifier(**keywords):
        return dgdn.LabeledVAE((12, 12, 1), 2, architecture="2@3", seed=0, **keywords)

    assert not hides(classifier(augment="none"))
    assert not hides(classifier(recipe=dgdn.Recipe(augment="none")))
    assert not hides(dgdn.LabeledVAE.from_model(classifier(), 2, augment="none"))
    assert hides(classifier(augment="none", recipe=dgdn.Recipe(mask=0.6)))


def test_masking_is_on_only_for_tiny_images_and_where_no_label_depends_on_a_spot():
    tiny, larger = (28, 28, 1), (41, 41, 1)
    for model, masked in (
        (dgdn.LabeledVAE(tiny, 2, architecture="2@3"), True),
        (dgdn.LabeledVAE(larger, 2, architecture="2@3/4, 2@3"), False),
        (dgdn.ImageVAE(larger, architecture="2@3/4, 2@3"), True),
        (dgdn.CaptioningVAE(tiny, architecture="2@3", augment="none"), False),
    ):
        assert bool(model.objective.masking) == masked
