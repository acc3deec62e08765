import csv
import io
import json

import numpy as np
import pytest
from helpers import BROWSER, marked, python, write_images
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image
from playwright.sync_api import sync_playwright
from starlette.testclient import TestClient

import dgdn_runtime
import keras_dgdn as dgdn
from dgdn_runtime import InputError, Tally, regions, server

GOOD = marked(200)[0][::2]
NEW, TRUTH, PLACES = marked(40, seed=1)


def holds(box, row, column):
    return box[0] <= column <= box[2] and box[1] <= row <= box[3]


@pytest.fixture(scope="module")
def run(tmp_path_factory, backbone):
    folder = tmp_path_factory.mktemp("parts")
    write_images(folder / "in" / "train" / "good", GOOD)
    write_images(folder / "in" / "test" / "spot", NEW[1::2])
    return dgdn.train(folder / "in", out=folder / "run", backbone=backbone)


@given(
    arrays.arrays("f4", arrays.array_shapes(min_dims=2, max_dims=2), elements=st.integers(-9, 9)),
    st.tuples(st.integers(1, 3000), st.integers(1, 3000)),
    st.sampled_from([None, 3.0]),
)
def test_a_flagged_image_has_regions_that_lie_in_it_strongest_first(heat, size, above):
    found = regions.find(heat, "dent", above, size)
    assert found
    assert [each.score for each in found] == sorted((each.score for each in found), reverse=True)
    for each in found:
        left, top, right, bottom = each.box
        assert 0 <= left < right <= size[0]
        assert 0 <= top < bottom <= size[1]
        assert 1 <= each.area <= (right - left) * (bottom - top)
        assert all(holds(each.box, y, x) for x, y in each.outline)


def test_each_defect_has_a_region_of_its_own():
    heat = np.zeros((10, 10))
    heat[1:3, 6:9], heat[7:9, 1:3], heat[5, 5] = 5, 20, 2
    strong, weak = regions.find(heat, "dent", 3.0, (1000, 500))
    assert (strong.label, strong.score, weak.score) == ("dent", 20, 5)
    assert strong.box == pytest.approx((100, 350, 300, 450), abs=21)
    assert weak.box == pytest.approx((600, 50, 900, 150), abs=21)
    assert weak.area == pytest.approx(260 * 80, rel=0.1)


def test_boxes_are_in_the_pixels_of_the_file_as_it_is_shown(run, tmp_path):
    large = Image.fromarray(NEW[1, ..., 0].repeat(3, axis=0).repeat(10, axis=1))
    large.save(tmp_path / "wide.png")
    (exif := Image.Exif())[0x0112] = 6
    large.rotate(90, expand=True).save(tmp_path / "turned.png", exif=exif)
    wide, turned = (run.predict(tmp_path / name)[0] for name in ("wide.png", "turned.png"))
    assert wide.regions == turned.regions
    assert holds(wide.regions[0].box, *PLACES[1] * (3, 10))
    assert wide.regions[0].area < 72 * 240 / 10


def test_only_flagged_images_have_regions(run):
    found = run.predict(NEW)
    assert [bool(each.regions) for each in found] == [each.novel for each in found]
    assert all(holds(found[i].regions[0].box, *PLACES[i]) for i in np.flatnonzero(TRUTH))


def test_the_command_and_the_server_give_the_same_regions(run, tmp_path):
    path, model = write_images(tmp_path, NEW[1:2])[0], run.path / "model.onnx"
    (expected,) = run.predict(path)[0].regions
    command = "-c", "import _dgdn_command as c; c.main()", "predict", model, path
    (printed,) = json.loads(python(*command, "--json"))["regions"]
    assert (tuple(printed["box"]), printed["area"]) == (expected.box, expected.area)
    (row,) = csv.DictReader(io.StringIO(python(*command, "--csv")))
    assert tuple(map(int, row["regions"].split())) == expected.box
    client = TestClient(server.create_app(dgdn_runtime.load(model), 10_000))
    for request in ({"content": path.read_bytes()}, {"files": {"a": path.read_bytes()}}):
        assert client.post("/predict", **request).json()["regions"][0]["box"] == printed["box"]


@pytest.mark.skipif(not BROWSER, reason="Neither Chromium nor Chrome is on the PATH")
def test_the_report_draws_each_box_on_its_defect(run):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=BROWSER).new_page(offline=True)
        page.goto((run.path / "report.html").as_uri())
        card = page.locator("button:has(.box)").first
        number = int(card.locator("img").first.get_attribute("alt")[-7:-4])
        picture, box = (card.locator(each).first.bounding_box() for each in ("img", ".box"))
    left, top = (box[axis] - picture[axis] for axis in "xy")
    drawn = np.array([left, top, left + box["width"], top + box["height"]]) * 24 / picture["width"]
    assert drawn == pytest.approx(run.predict(NEW[1::2])[number].regions[0].box, abs=1)


def test_many_defects_are_not_drift_and_another_light_is(run):
    def tally(images):
        counted = Tally(dgdn_runtime.load(run.path / "model.onnx"))
        list(map(counted.add, run.predict(images)))
        return counted

    defects, darker = tally(NEW[1::2]), tally(NEW[::2] // 2)
    assert (defects.novel, defects.drifted, darker.drifted) == (20, False, True)
    assert "points to defects" in str(defects)
    assert "20 of the images have changed as a whole" in str(darker)


def test_nothing_outside_the_region_counts(train, tmp_path, backbone, rng):
    def with_clutter(x):
        clutter = rng.integers(0, 256, (len(x), 1, 8, 1), "uint8").repeat(24, axis=1)
        return np.concatenate([clutter, x[:, :, 8:]], axis=2)

    write_images(tmp_path / "good", with_clutter(GOOD))
    mask = np.uint8(np.arange(48) >= 16)[None].repeat(48, axis=0)
    run = train("good", region=write_images(tmp_path, [mask])[0])
    found, again = (run.predict(with_clutter(NEW)) for _ in range(2))
    assert [each.novelty for each in found] == [each.novelty for each in again]
    assert all(found[i].novel for i in np.flatnonzero(TRUTH & (PLACES[:, 1] > 10)))
    assert min(region.box[0] for each in found for region in each.regions) >= 7
    stored = dgdn.load(run.path / "model.keras", backbone=backbone).novelty(with_clutter(NEW))
    np.testing.assert_allclose(stored, [each.novelty for each in found], atol=0.01)


@pytest.mark.parametrize(
    ("mask", "cause"), [(np.zeros((24, 24)), "Found one colour"), (np.eye(24, 48), "2.00 times")]
)
def test_a_region_that_cannot_be_meant_is_refused(train, tmp_path, mask, cause):
    write_images(tmp_path / "good", GOOD[:10])
    with pytest.raises(InputError, match=cause):
        train("good", region=write_images(tmp_path, [np.uint8(255 * mask)])[0])
