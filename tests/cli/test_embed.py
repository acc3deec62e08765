import csv
import io

import numpy as np
import pytest
from helpers import class_folders, small_backbone, tiny_dinov2
from scipy.spatial import distance

import keras_dgdn


@pytest.fixture
def photos(tmp_path):
    class_folders(tmp_path / "photos", 30)
    return tmp_path / "photos"


def test_a_bare_backbone_gives_the_same_codes_however_it_is_named(dgdn, photos, tmp_path):
    tiny_dinov2(backbone := tmp_path / "dino")
    files, codes = keras_dgdn.embed(photos, backbone=backbone)
    assert codes.shape == (30, 16)
    assert len(np.unique(codes, axis=0)) == 30
    for words in ([backbone, photos], [*sorted(photos.iterdir()), "--backbone", backbone]):
        _, *rows = csv.reader(io.StringIO(dgdn("embed", *words)))
        assert [row[0] for row in rows] == files
        np.testing.assert_allclose(np.array(rows)[:, 1:].astype(float), codes, atol=1e-5)


@pytest.mark.parametrize("with_model", [False, True])
def test_the_images_most_like_one(dgdn, run, photos, tmp_path, with_model):
    small_backbone().save(backbone := tmp_path / "small.keras")
    one, model = photos / "box" / "003.png", run / "model.onnx"
    words = [model, photos] if with_model else [photos, "--backbone", backbone]
    rows = list(csv.DictReader(io.StringIO(dgdn("embed", *words, "--like", one, "--count", 4))))
    assert (rows[0]["file"], float(rows[0]["likeness"])) == (str(one), 1)
    keywords = {"model": model} if with_model else {"backbone": backbone}
    found = keras_dgdn.most_like(one, photos, count=4, **keywords)
    files, codes = keras_dgdn.embed(photos, **keywords)
    nearest = distance.cdist(codes[[files.index(str(one))]], codes, "cosine")[0].argsort()[:4]
    assert [row["file"] for row in rows] == [files[n] for n in nearest]
    assert [file for file, _ in found] == [row["file"] for row in rows]
    assert "--count" in dgdn("embed", *words, "--count", 4, fails=True)
