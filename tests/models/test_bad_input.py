import keras
import numpy as np
import pytest
from helpers import TINY, shapes

import keras_dgdn as dgdn

X, Y = shapes(6)
WITH_NAN = np.where(np.arange(6)[:, None, None, None] == 4, np.nan, X)


@pytest.mark.parametrize(
    ("x", "y", "options", "message"),
    [
        (X[:, :10], Y, {}, r"\(n, 12, 12, 1\). Found shape \(6, 10, 12, 1\)"),
        (X[:0], Y[:0], {}, "Found no images"),
        ([X[0], X[1, :5]], Y[:2], {}, "several shapes"),
        (WITH_NAN, Y, {}, "finite pixels. Found NaN or infinity in image 4"),
        (X, Y + 1, {}, "from 0 to 2, or -1 for no label. Found 3 for image 2"),
        (X, Y - 2, {}, "Found -2 for image 0"),
        (X, Y / 2, {}, "Found 0.5 for image 1"),
        (X, Y[:5], {}, r"each of the 6 images.*Found shape \(5,\)"),
        (X, 1 - np.eye(3)[Y], {}, "one-hot labels to have a single 1"),
        (X, ["cat"] * 6, {}, "Found values such as 'cat'"),
        (X, None, {}, "Found none. An ImageVAE"),
        (X, np.full(6, -1), {}, "at least one labeled image. Found that all 6 labels are -1"),
        (X, Y, {"validation_data": (X / 255, Y)}, "from 0 to 255"),
        (X, Y, {"epochs": 1, "steps": 5}, "one of `epochs`, `steps` and `minutes`"),
        (X, Y, {"steps": 0}, "positive whole number. Found: 0"),
    ],
)
def test_fit_says_what_it_expected_and_found(x, y, options, message):
    with pytest.raises(ValueError, match=message):
        dgdn.LabeledVAE((12, 12, 1), 3, architecture=TINY).fit(x, y, **options)


@pytest.mark.parametrize("method", ["predict", "encode", "reconstruct", "evaluate", "fit"])
@pytest.mark.parametrize(
    ("x", "message"),
    [
        (X / 255, r"Expected pixels from 0 to 255, .* Found pixels from 0 to 0?\.?\d"),
        (X / 127.5 - 1, "Expected pixels from 0 to 255"),
        (X.astype("uint16") * 257, "Expected pixels from 0 to 255"),
        (WITH_NAN, "Found NaN"),
        (X.repeat(3, axis=3), r"Found shape \(6, 12, 12, 3\)"),
    ],
)
def test_a_trained_model_refuses_other_pixels(trained, method, x, message):
    with pytest.raises(ValueError, match=message):
        getattr(trained, method)(*((x, Y) if method in ("evaluate", "fit") else (x,)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"image_shape": (28, 28)}, r"\(height, width, channels\).*Found: \(28, 28\)"),
        ({"classes": 1}, "two or more"),
        ({"classes": "cat"}, "Found: 'cat'"),
        ({"classes": ["a", "b", "a"]}, "Found 'a' 2 times"),
        ({"head": "tree"}, "'svm' or 'softmax'. Found: 'tree'"),
        ({"recipe": "best"}, "Found: 'best'"),
        ({"augment": "flip"}, "Found: 'flip'"),
        ({"augment": keras.Sequential([keras.layers.Lambda(abs)])}, "without Lambda layers"),
        ({"architecture": "8x3"}, "Found: '8x3'"),
        ({"architecture": "8@3/2"}, "not to pool"),
        ({"seed": -1}, "Found: -1"),
    ],
)
def test_the_constructor_says_what_it_expected_and_found(options, message):
    with pytest.raises(ValueError, match=message):
        dgdn.LabeledVAE(**{"image_shape": (12, 12, 1), "classes": 3} | options)


def test_weights_need_classes_and_a_dataset_brings_its_own():
    with pytest.raises(ValueError, match="no `class_weight`"):
        dgdn.ImageVAE((12, 12, 1), architecture=TINY).fit(X, class_weight={0: 2})
    batches = pytest.importorskip("tensorflow").data.Dataset.from_tensor_slices((X, Y)).batch(3)
    with pytest.raises(ValueError, match="no `sample_weight` with a dataset"):
        dgdn.LabeledVAE((12, 12, 1), 3, architecture=TINY).fit(batches, sample_weight=Y)


def test_a_recipe_is_checked():
    with pytest.raises(ValueError, match=r"`steps` to be positive. Found: 0"):
        dgdn.LabeledVAE((12, 12, 1), 3, recipe=dgdn.Recipe(steps=0))
    with pytest.raises(ValueError, match=r"`steps` to be 0 or more. Found: -1"):
        dgdn.Recipe(steps=-1)
    with pytest.raises(ValueError, match="`bound_every` to be 1 with NVIL"):
        dgdn.Recipe(estimator="nvil")
