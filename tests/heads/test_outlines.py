"""Outlines: reading masks, training on a few, and what the model then gives."""

import base64
import csv
import io
import json

import keras
import numpy as np
import pytest
from fastapi.testclient import TestClient
from helpers import blobs, write_images
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from scipy import ndimage
from typer.testing import CliRunner

import dgdn_runtime
import keras_dgdn as dgdn
from dgdn_runtime import InputError, masks, server
from keras_dgdn.cli.app import app
from keras_dgdn.data import drawn, mask_pixels
from keras_dgdn.data.source import Source
from keras_dgdn.judging import outlines
from keras_dgdn.learning import outlines as learning
from keras_dgdn.options import Options

X, MASKS = blobs(12)
COLOURS = np.uint8([[0, 0, 0], [0, 255, 0], [255, 0, 0]])
PARTIAL = np.where(np.arange(64) < 20, -1, MASKS[:2].astype(int))


def paletted(mask, colours=COLOURS):
    (picture := Image.fromarray(mask)).putpalette(colours.tobytes())
    return picture


def read(tmp_path, pictures, name="{:03}.png"):
    write_images(tmp_path / "in", X[:3])
    (tmp_path / "masks").mkdir()
    for number, each in enumerate(pictures):
        (Image.fromarray(each) if isinstance(each, np.ndarray) else each).save(
            tmp_path / "masks" / name.format(number)
        )
    found = Source.of(tmp_path / "in", None, Options(masks=tmp_path / "masks")).catalogue()
    return found, np.array([found.masks.of(image, found.target_names) for image in (1, 2)])


FORMS = {
    "numbers": (MASKS[:2], MASKS[:2], "0 1 2"),
    "16 bits": (np.uint16(MASKS[:2]), MASKS[:2], "0 1 2"),
    "greys": (np.uint8([0, 128, 255])[MASKS[:2]], MASKS[:2], "0 128 255"),
    "white": (MASKS[:2] > 0, MASKS[:2] > 0, "0 255"),
    "palette": (list(map(paletted, MASKS[:2])), MASKS[:2], "0 1 2"),
    "colours": (COLOURS[MASKS[:2]], MASKS[:2], "0 #00ff00 #ff0000"),
    "a palette for each": (
        [paletted(MASKS[0]), paletted(2 - MASKS[1], COLOURS[::-1])],
        MASKS[:2],
        "0 #00ff00 #ff0000",
    ),
    "255 for unknown": (PARTIAL.astype("uint8"), PARTIAL, "0 1 2"),
    "clear for unknown": (
        np.uint8([*np.c_[COLOURS, [255] * 3], [0] * 4])[PARTIAL],
        PARTIAL,
        "0 #00ff00 #ff0000",
    ),
    "clear for none": (
        np.uint8([[0, 0, 0, 0], [255, 0, 0, 255]])[MASKS[:2].clip(0, 1)],
        MASKS[:2] > 0,
        "0 #ff0000",
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_mask(tmp_path, form):
    pictures, expected, names = FORMS[form]
    catalogue, found = read(
        tmp_path, pictures, "{:03}_mask.png" if form == "greys" else "{:03}.png"
    )
    assert catalogue.target_names == names.split()
    np.testing.assert_array_equal(found, expected)


def test_a_jpeg_mask_is_rounded_unless_its_numbers_are_lost(tmp_path):
    found = read(tmp_path / "a", np.uint8(255 * (MASKS[:2] > 0)), "{:03}.jpg")[1]
    np.testing.assert_array_equal(found, MASKS[:2] > 0)
    with pytest.raises(InputError, match=r"000\.jpg.*Save it as PNG"):
        read(tmp_path / "b", MASKS[:2], "{:03}.jpg")


def test_a_mask_that_does_not_fit_is_named(tmp_path):
    with pytest.raises(InputError, match=r"001\.png to have its image's size, 64×48. Found 64×40"):
        read(tmp_path / "a", [MASKS[0], MASKS[1, :40]])
    assert "003.png" in read(tmp_path / "b", MASKS[:4])[0].problems.lines()[0]
    with pytest.raises(InputError, match=r"Found no image for .*x0\.png"):
        read(tmp_path / "c", MASKS[:2], "x{}.png")


def test_shapes_are_painted_with_the_smaller_on_top():
    runs = drawn.shape("c", drawn.COLUMNS, [0, 0, 8, 6], (8, 6), [46, 2])
    shapes = [drawn.box("a", [2, 2, 4, 3]), drawn.box("b", [0.125, 0, 0.75, 0.5], (1, 1)), runs]
    expected = np.zeros((6, 8), int)
    expected[:3, 1:6], expected[2, 2:4], expected[4:, 7] = 2, 1, 3
    np.testing.assert_array_equal(mask_pixels.of_shapes(shapes, 8, 6).places, expected)


@given(arrays("uint8", (7, 9), elements=st.integers(0, 2)))
def test_regions_are_the_connected_pieces_with_their_exact_areas(mask):
    found = masks.regions(mask, np.float32(mask == np.arange(3)[:, None, None]), "0ab")
    expected = []
    for number in (1, 2):
        pieces = ndimage.label(mask == number, np.ones((3, 3)))[0]
        for own, (rows, columns) in enumerate(ndimage.find_objects(pieces), start=1):
            expected.append(
                (
                    "0ab"[number],
                    np.sum(pieces == own),
                    (columns.start, rows.start, columns.stop, rows.stop),
                )
            )
    assert sorted((each.label, each.area, each.box) for each in found) == sorted(expected)


@given(arrays(bool, (9, 11)), st.integers(1, 12))
def test_specks_go_and_all_else_stays(inside, least):
    pieces = ndimage.label(inside, np.ones((3, 3)))[0]
    expected = inside & (np.bincount(pieces.ravel())[pieces] >= least)
    shares = np.float32([1 - 0.9 * inside, 0.9 * inside])
    np.testing.assert_array_equal(masks.without_specks(shares, [0, least]).argmax(axis=0), expected)


def test_an_unsure_piece_must_be_larger_and_gives_way_to_the_next_class():
    shares = np.tile(np.float32([0.1, 0.8, 0.1])[:, None, None], (1, 9, 9))
    shares[:, 1:3, 1:3], shares[:, 5:7, 5:7] = [[[0.1]], [[0.3]], [[0.6]]], [[[0]], [[0]], [[1]]]
    mask = masks.without_specks(shares, [0, 2, 2]).argmax(axis=0)
    assert (mask[1, 1], mask[5, 5]) == (1, 2)


def test_a_thin_line_that_is_two_pixels_off_has_no_overlap_and_a_full_f1():
    truth, given = np.zeros((2, 9, 9), int)
    truth[3], given[5], truth[:, 8], given[:, 8] = 1, 1, -1, 1
    (found,) = outlines.score([(given, truth)], np.zeros(1), "0a")["classes"]
    assert (found["iou"], found["f1"], found["area_error"]) == (0, 1, 0)


def command(*words):
    result = CliRunner().invoke(app, list(map(str, words)))
    assert result.exit_code == 0, result.exception
    return result.stdout


def test_from_a_few_masks_to_a_served_model(tmp_path, net):
    for split, rows in (("train", slice(8)), ("test", slice(8, None))):
        write_images(tmp_path / "in" / split, X[rows])
        write_images(tmp_path / "masks" / split, MASKS[rows][:4])
    out, given = tmp_path / "run", (tmp_path / "in", "--masks", tmp_path / "masks")
    assert "By cross-validation: a mean IoU of" in command(
        "train", *given, "--backbone", net, "--out", out
    )
    metrics = (run := dgdn.Run(out)).metrics
    assert (metrics["kind"], metrics["labeled"], metrics["estimate"]["images"]) == ("masks", 4, 4)
    assert min(metrics[part]["mean_iou"] for part in ("estimate", "test")) > 0.9
    assert json.loads(command("evaluate", out / "model.onnx", *given, "--json")) == metrics["test"]
    assert "The worst outlines" in (out / "report.html").read_text("utf-8")

    large = write_images(tmp_path / "new", X[8:9].repeat(3, axis=1).repeat(2, axis=2))[0]
    (result,) = dgdn_runtime.load(out / "model.onnx").predict(large)
    assert np.mean(result.mask == MASKS[8].repeat(3, axis=0).repeat(2, axis=1)) > 0.97
    printed = command("predict", out / "model.keras", large, "--csv", "--masks", tmp_path / "drawn")
    (row,) = csv.DictReader((tmp_path / "drawn" / "areas.csv").read_text("utf-8-sig").splitlines())
    assert list(csv.DictReader(printed.splitlines())) == [row]
    assert (row["count of 2"], int(row["area of 2"])) == ("1", np.sum(result.mask == 2))
    with Image.open(tmp_path / "drawn" / "000.png") as written:
        np.testing.assert_array_equal(written, result.mask)
    with pytest.raises(InputError, match="new or empty folder"):
        run.predict(large, masks=tmp_path / "masks")
    client = TestClient(server.create_app(dgdn_runtime.load(out / "model.onnx"), 10**6))
    answer = client.post("/predict?mask=true", content=large.read_bytes()).json()
    assert [each["area"] for each in answer["regions"]] == [each.area for each in result.regions]
    np.testing.assert_array_equal(
        Image.open(io.BytesIO(base64.b64decode(answer["mask"]))), result.mask
    )
    assert np.mean(run.model.predict(X[8:]) == MASKS[8:]) > 0.98
    for words, refusal in (
        (("pictures", out / "model.keras", large.parent, "--out", tmp_path / "p"), "redraws"),
        (("predict", out / "model.onnx", large, "--novelty"), "of outlines lacks"),
        (("thresholds", out, "--max-error", 0.1), "Found one of outlines"),
    ):
        error = CliRunner().invoke(app, list(map(str, words))).exception
        assert isinstance(error, InputError)
        assert refusal in str(error)


def test_an_exports_polygons_are_masks(tmp_path, net):
    for path, mask in zip(write_images(tmp_path / "in", X[:4]), MASKS[:3], strict=False):
        rows, columns = ndimage.find_objects(mask)[1]
        points = [[columns.start, rows.start], [columns.stop, rows.stop]]
        shape = {"label": "<bar>", "shape_type": "rectangle", "points": points}
        path.with_suffix(".json").write_text(json.dumps({"shapes": [shape], "imagePath": "a"}))
    run = dgdn.train(tmp_path / "in", masks=tmp_path / "in", backbone=net, out=tmp_path / "run")
    (result,) = run.predict(X[5])
    assert (result.regions[0].label, np.mean(result.mask == (MASKS[5] == 2)) > 0.99) == (
        "<bar>",
        True,
    )
    assert "<bar>" not in (run.path / "report.html").read_text("utf-8")


def test_fit_takes_strokes_and_the_model_is_a_layer(tmp_path, net):
    strokes = np.full(MASKS.shape, -1)
    strokes[:3, ::5] = MASKS[:3, ::5]
    model = dgdn.OutlineModel(X.shape[1:], ["disc", "bar"], backbone=net)
    with pytest.raises(InputError, match="Call `fit` first"):
        model.predict(X)
    assert model.fit(X, strokes, verbose=0).history["val_mean_iou"][0] > 0.8
    assert model.evaluate(X[3:], MASKS[3:])["mean_iou"] > 0.85
    model.save(tmp_path / "m.keras")
    model.export(tmp_path / "m.onnx")
    expected = model.predict(X[:2])
    np.testing.assert_array_equal(dgdn.load(tmp_path / "m.keras").predict(X[:2]), expected)
    served = [each.mask for each in dgdn_runtime.load(tmp_path / "m.onnx").predict(X[:2])]
    in_keras = keras.ops.convert_to_numpy(model(X[:2])).argmax(axis=3)
    assert np.mean(np.array([served, in_keras]) == expected) > 0.999


def test_fit_scores_validation_data_and_refuses_epochs(net):
    model = dgdn.OutlineModel(X.shape[1:], backbone=net)
    with pytest.raises(InputError, match="no epochs"):
        model.fit(X[:3], MASKS[:3], epochs=5)
    history = model.fit(X[:3], MASKS[:3], validation_data=(X[3:], MASKS[3:]), verbose=0).history
    assert history["val_mean_iou"] == [model.evaluate(X[3:], MASKS[3:])["mean_iou"]]
    assert np.mean(model.predict(X[3:], batch_size=2) == MASKS[3:]) > 0.98


def test_sparse_masks_are_filled_in_and_keep_their_strokes(net, monkeypatch):
    seen, fit = [], learning.fit
    monkeypatch.setattr(learning, "fit", lambda *given: seen.append(given[1][:]) or fit(*given))
    y = np.array([MASKS[0], np.where(np.arange(64) % 8, -1, MASKS[1].astype(int))])
    y[1, :2, 0] = 2  # A stroke stands even where the first model is sure of another class.
    dgdn.OutlineModel(X.shape[1:], backbone=net).fit(X[:2], y, verbose=0)
    whole, filled = (each.mask for each in seen[-1])
    np.testing.assert_array_equal(whole, y[0])
    np.testing.assert_array_equal(filled[y[1] >= 0], y[1][y[1] >= 0])
    assert np.mean(filled == MASKS[1]) > 0.8


def test_a_class_may_fill_a_whole_image(net):
    y = np.zeros((8, 48, 64), int)
    y[::2] = 1
    x = np.uint8(60 + 100 * y + np.random.default_rng(0).integers(0, 20, y.shape))
    (model := dgdn.OutlineModel((48, 64, 1), backbone=net)).fit(x[:6], y[:6], verbose=0)
    np.testing.assert_array_equal(model.predict(x[6:]), y[6:])


@pytest.mark.parametrize(
    "given", [{"steps": 5}, {"backbone": "none"}, {"multi_label": True}, {"max_error": 0.1}]
)
def test_flags_of_other_kinds_are_refused(tmp_path, given):
    read(tmp_path, MASKS[:2])
    with pytest.raises(InputError, match="--masks"):
        dgdn.train(tmp_path / "in", masks=tmp_path / "masks", out=tmp_path / "run", **given)
