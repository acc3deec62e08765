"""The public cases of awkward folders and images, each against its right reading."""

import csv
import json

import numpy as np
import pytest
from typer.testing import CliRunner

import keras_dgdn as dgdn
from dgdn_runtime import decoding
from keras_dgdn.cli.app import app
from keras_dgdn.data import tags
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.tables import Columns
from keras_dgdn.text import vocabulary

FOLDERS = """augmented-versions bursts no-label-folders lines several-products doubled-folders
    yolo-export yolo-beside voc coco cvat labelme fiftyone labels-in-names folder-and-file-columns
    stills-and-clips fixed-camera chinese-captions"""
IMAGES = """fourth-channel five-channels dicom-bits-stored dicom-padding dicom-jpeg-lossless
    dicom-jpeg-ls display-p3 large-pyramid"""


@pytest.fixture
def expected(shared_data, monkeypatch):
    monkeypatch.chdir(shared_data / "more-forms")
    return json.loads((shared_data / "more-forms" / "expected.json").read_bytes())


def understood(case, arguments, table):
    result = CliRunner().invoke(app, ["check", case, *arguments, "--json", "--table", str(table)])
    assert result.exit_code == 0, result.exception
    with table.open(encoding="utf-8-sig") as file:
        return json.loads(result.stdout), list(csv.DictReader(file))


@pytest.mark.parametrize("case", FOLDERS.split())
def test_a_folder(expected, case, tmp_path):
    right, several = expected["folders"][case], "--multi-label" in expected["folders"][case]["args"]
    found, rows = understood(case, right["args"], tmp_path / "first.csv")
    assert found["images"] == right["images"]
    assert right["classes"].items() <= found["classes"].items()
    assert all(found[key] == right[key] for key in ("leaks", "duplicates") if key in right)
    assert right.get("mention", "") in " ".join(found["notes"]).lower()
    labels = {r["file"]: sorted(tags.split(r["label"])) if r.get("label") else None for r in rows}
    assert labels == {name: own and sorted(own) for name, own in right["labels"].items()}
    for split, key in (("val", "validation"), ("test", "test")):
        assert {row["file"] for row in rows if row["split"] == split} == set(right[key])
    names = {row["group"] for row in rows} - {""}
    groups = [sorted(row["file"] for row in rows if row["group"] == name) for name in names]
    assert sorted(groups) == sorted(map(sorted, right["groups"]))
    if "captions" in right:
        assert {row["file"]: [row["caption"]] for row in rows} == right["captions"]
        words = vocabulary.tokenize([row["caption"] for row in rows])
        assert min(map(len, words)) >= right["least_words"]
    again = ["--captions" if "captions" in right else "--labels", str(tmp_path / "first.csv")]
    again = understood(case, again + ["--multi-label"] * several, tmp_path / "second.csv")[1]
    assert [str(row).lower() for row in again] == [str(row).lower() for row in rows]


@pytest.mark.parametrize("case", ["yolo-export", "yolo-beside", "voc", "coco", "cvat", "labelme"])
def test_an_exports_shapes(expected, shared_data, case):
    catalogue = Catalogue(shared_data / "more-forms" / case, None, Columns(multi_label=True))
    for name, shapes in expected["folders"][case]["shapes"].items():
        found = catalogue.shapes_of(catalogue.one("SELECT id FROM images WHERE name = ?", name))
        for shape, right in zip(found, shapes, strict=True):
            corners = shape.on_image(48, 40)
            assert shape.label == right["label"]
            np.testing.assert_allclose([*corners.min(0), *corners.max(0)], right["box"], atol=1.01)
            np.testing.assert_allclose(corners, right.get("polygon", corners), atol=1)


@pytest.mark.filterwarnings("ignore:.*(Duplicate|DICOM files)")
@pytest.mark.parametrize("case", IMAGES.split())
def test_images(expected, case):
    right, data = expected["images"][case], dgdn.read_images(case, validation=0)
    assert list(data.image_shape) == right["shape"]
    with np.load("expected.npz") as stored:
        wanted = np.array([stored[f"{case}/{name}"] for name in data.train.files], float)
    found, known = np.float64(data.train.x[:]), ~np.isnan(wanted.reshape(data.train.x.shape))
    wanted = wanted.reshape(found.shape)[known]
    factor = wanted.sum() / found[known].sum()
    np.testing.assert_allclose(found[known] * factor, wanted, atol=right["tolerance"])
    if not known.all():
        assert data.preprocessing.bounds == (wanted.min(), wanted.max())
    assert decoding.inspect(f"{case}/{right['files'][0]}").frames == 1
