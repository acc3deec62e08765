import os

import numpy as np
import pytest
from helpers import TINY, class_folders, shapes, write_images
from PIL import Image

import keras_dgdn as dgdn
from dgdn_runtime import InputError, decoding


def test_a_folder_as_people_keep_it(tmp_path):
    images = iter(shapes(12)[0])
    folders = ["Cat", "Cat/b", "cat ", "cafe\u0301", "10", "9", "train", "unlabeled/night", "."]
    for name in [*folders, "__MACOSX/Cat", ".ipynb_checkpoints"]:
        write_images(tmp_path / name, [next(images)])
    (tmp_path / "Cat" / "labels.txt").write_text("not an image")
    with pytest.warns(UserWarning, match=r"^\['Cat', 'cat '\] are one class, 'Cat'.$"):
        data = dgdn.read_images(tmp_path)
    assert data.class_names == ["9", "10", "caf\u00e9", "Cat", "train"]
    assert sorted(data.train.y) == [-1, -1, 0, 1, 2, 3, 3, 3, 4]
    row = list(data.train.files).index("9/000.png")
    np.testing.assert_array_equal(data.train.x[row], shapes(12)[0][5])


def test_the_shape_follows_the_files_and_the_range_the_training_split(tmp_path):
    class_folders(tmp_path / "deep" / "train", 6, scale=lambda x: x.astype("uint16") + 1000)
    class_folders(tmp_path / "deep" / "test", 3, scale=lambda x: x.astype("uint16"))
    scale = dgdn.read_images(tmp_path / "deep").preprocessing
    assert (scale.image_shape, scale.low, scale.full_scale) == ((12, 12, 1), 1000, 65535)
    class_folders(tmp_path / "wide", 6, scale=lambda x: x.repeat(10, 1).repeat(20, 2).repeat(3, 3))
    assert dgdn.read_images(tmp_path / "wide").train.x[:].shape == (6, 32, 64, 3)
    assert dgdn.read_images(tmp_path / "wide", size=10).train.x[:].shape == (6, 5, 10, 3)


def test_only_changed_files_are_decoded_again(tmp_path, monkeypatch):
    x, _ = shapes(5)
    paths, decoded, real = write_images(tmp_path, x[:4], ".bmp"), [], decoding.decode
    monkeypatch.setattr(decoding, "decode", lambda *a: decoded.append(a[0]) or real(*a))
    dgdn.read_images(tmp_path)
    assert len(decoded) == 4
    before = paths[1].stat()
    Image.fromarray(x[4, ..., 0]).save(paths[1])  # The same size, and below the same time.
    os.utime(paths[1], ns=(before.st_atime_ns, before.st_mtime_ns))
    paths[2].unlink()
    np.testing.assert_array_equal(dgdn.read_images(tmp_path).train.x[:], x[[0, 4, 3]])
    assert decoded[4:] == [str(paths[1])]


@pytest.mark.parametrize(
    ("arrays", "names", "labels"),
    [
        ({"y": [10, -1, 2]}, ["2", "10"], [1, -1, 0]),
        ({"y": [[1.0], [-1.0], [0.0]], "class_names": ["z", "a"]}, ["z", "a"], [1, -1, 0]),
        ({"y": ["dog", "", "007"]}, ["007", "dog"], [1, -1, 0]),
    ],
)
def test_labels_in_an_npz_file(arrays, names, labels, tmp_path):
    np.savez(tmp_path / "a.npz", x=shapes(3)[0].repeat(5, 3), **arrays)
    data = dgdn.read_images(tmp_path / "a.npz")
    assert (data.class_names, data.train.y.tolist()) == (names, labels)
    assert (data.image_shape, data.train.files[2]) == ((12, 12, 5), "a.npz[2]")


def test_the_result_trains_as_its_arrays_do(tmp_path):
    class_folders(tmp_path, 12)
    write_images(tmp_path, shapes(9, seed=1)[0])
    data = dgdn.read_images(tmp_path, validation=0.25)
    one, other = (
        dgdn.LabeledVAE(data.image_shape, data.class_names, architecture=TINY, seed=0) for _ in "ab"
    )
    assert "val_accuracy" in one.fit(data, steps=2, verbose=0).history
    held_out = data.validation.x[:], data.validation.y
    other.fit(data.train.x[:], data.train.y, steps=2, validation_data=held_out, verbose=0)
    np.testing.assert_array_equal(*(m.predict(data.train.x, verbose=0) for m in (one, other)))
    with pytest.raises(InputError, match=r"Found: 'bar'. Build the model with"):
        dgdn.LabeledVAE(data.image_shape, 3).fit(data)
    with pytest.raises(InputError, match="like=model"):
        one.fit(dgdn.read_images(tmp_path, size=8))


def test_every_public_sample_is_read_or_named(shared_data):
    forms = shared_data / "image-forms"
    with pytest.warns(UserWarning, match="nearly blank|Duplicate|Skipped") as caught:
        data = dgdn.read_images(forms, validation=0)
    others = (".md", ".json", ".txt", "")
    given = {p.relative_to(forms).as_posix() for p in forms.rglob("*") if p.suffix not in others}
    assert given - set(data.train.files) <= {
        name for name in given if name in str(caught[-1].message)
    }
    assert len(given - set(data.train.files)) <= 1  # Floats from -3 to 3 have no 8-bit reading.
