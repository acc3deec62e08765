import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import TINY, array, shapes

import keras_dgdn as dgdn


class Batches(keras.utils.PyDataset):
    def __init__(self, size, *arrays):
        super().__init__()
        self.size, self.arrays = size, arrays

    def __len__(self):
        return len(self.arrays[0]) // self.size

    def __getitem__(self, i):
        return tuple(a[i * self.size : (i + 1) * self.size] for a in self.arrays)


def tf_batches(size, *arrays):
    return tf.data.Dataset.from_tensor_slices(arrays).batch(size)


def small_model():
    return dgdn.LabeledVAE((12, 12, 1), 3, architecture=TINY, seed=0)


kinds = pytest.mark.parametrize("batches", [Batches, tf_batches])


@kinds
def test_mixed_datasets_train(batches):
    x, y = shapes(132)
    mixed = dgdn.mix_datasets(batches(6, x[:12], y[:12].astype("uint8")), batches(24, x[12:]))
    assert len(mixed) == 5
    images, labels = mixed[3] if batches is Batches else list(mixed.as_numpy_iterator())[3]
    np.testing.assert_array_equal(images, np.concatenate([x[6:12], x[84:108]]))
    np.testing.assert_array_equal(labels, [*y[6:12], *[-1] * 24])
    # Four labels a class are too few to learn every position, so this network pools them away.
    model = dgdn.LabeledVAE((12, 12, 1), 3, architecture="16@3/2, 16@3/3, 16@1", seed=0)
    history = model.fit(mixed, steps=203, validation_data=batches(20, *shapes(60, 1)), verbose=0)
    assert array(model.optimizer.iterations) == 203
    assert history.history["val_accuracy"][-1] > 0.8


@kinds
def test_batches_without_labels_are_taken_with_a_warning(batches):
    x, y = shapes(40)
    y[8:] = -1
    model = small_model()
    with pytest.warns(UserWarning, match="4 of the 5 batches.*mix_datasets"):
        history = model.fit(batches(8, x[..., 0] / 255, y), epochs=2, verbose=0)
    assert array(model.optimizer.iterations) == 10
    assert np.isfinite(history.history["loss"]).all()
    assert model.pixel_scale.get().high == 1


def test_a_bad_label_deep_in_a_dataset_stops_the_run():
    x, y = shapes(80)
    y[-1] = 3
    with pytest.raises(FloatingPointError, match=r"step 40 .*label out of range"):
        small_model().fit(tf_batches(2, x, y), epochs=1, verbose=0)


@kinds
def test_a_dataset_is_checked(batches):
    x, y = shapes(8)
    model = small_model()
    with pytest.raises(ValueError, match="all 8 labels are -1"):
        model.fit(batches(4, x, np.full(8, -1)))
    with pytest.raises(ValueError, match="Found 3 for image 2"):
        model.fit(batches(4, x, y + 1))
    with pytest.raises(ValueError, match="Found none"):
        model.fit(batches(4, x))
    with pytest.raises(ValueError, match=r"Found shape \(4, 11, 12, 1\)"):
        model.fit(batches(4, x[:, 1:], y))
