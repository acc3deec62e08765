import pickle

import numpy as np
import pytest
from helpers import TINY, shapes, small_backbone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler

import keras_dgdn as dgdn

X, Y = shapes(120)


@pytest.mark.parametrize("names", [["bar", "pole", "box"], [10, -5, 3], [False, False, True]])
def test_labels_of_any_type_come_back_as_they_were(names):
    truth = np.array(names)[Y]
    y = truth.astype(object)
    y[90:] = -1
    model = dgdn.Classifier(backbone=small_backbone())
    with pytest.raises(NotFittedError):
        model.predict(X)
    found = pickle.loads(pickle.dumps(model.fit(X[..., 0], y))).predict(X)
    assert (found.dtype, model.classes_.tolist()) == (truth.dtype, sorted(set(names)))
    assert np.mean(found == truth) > 0.9
    assert model.score(X, y) == np.mean((found == truth)[:90])


def test_cross_validation_of_a_pipeline_with_flat_rows():
    last = dgdn.Classifier(steps=80, architecture=TINY, image_shape=(12, 12))
    scores = cross_val_score(make_pipeline(MaxAbsScaler(), last), X.reshape(120, -1), Y, cv=2)
    assert scores.min() > 0.8
