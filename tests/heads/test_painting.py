"""The page for outlines, in a real browser, and the safety of its strokes."""

import contextlib
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import BROWSER, blobs, write_images
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import keras_dgdn as dgdn
from dgdn_runtime import InputError
from keras_dgdn.data import reading
from keras_dgdn.data.shapes import Resizing
from keras_dgdn.data.source import Source
from keras_dgdn.labelling.painting import canvas
from keras_dgdn.labelling.painting.helper import Helper
from keras_dgdn.options import Options

X, MASKS = blobs(6)


def reopened(root):
    (root / "masks").mkdir(exist_ok=True)
    catalogue = Source.of(root / "in", None, options := Options(masks=root / "masks")).catalogue()
    return reading.prepare(catalogue, Resizing.of(options), validation=0), canvas.Canvas(
        catalogue, root / "masks"
    )


POINTS = st.lists(st.tuples(st.floats(-9, 70), st.floats(-9, 60)), min_size=1, max_size=3)


@given(
    st.lists(st.tuples(st.integers(1, 2), st.integers(-1, 2), POINTS, st.floats(0, 20)), max_size=5)
)
def test_each_stroke_outlasts_a_restart_and_can_then_be_undone(tmp_path_factory, strokes):
    write_images((root := tmp_path_factory.mktemp("strokes")) / "in", X[:2])
    first, history = reopened(root)[1], []

    def seen(own):
        return np.array([*own.classes, ""])[[own.mask(1), own.mask(2)]]

    first.add_class("zebra")
    first.add_class("ant")
    for stroke in strokes:
        before = seen(first)
        first.paint(*stroke)
        history += [before] * bool((before != seen(first)).any())
    with (root / "masks" / ".strokes.journal").open("ab") as file:
        file.write(b'\n{"image": "000.png", "bef')  # A crash cut the last line short.
    second = reopened(root)[1]
    np.testing.assert_array_equal(seen(second), seen(first))
    for before in reversed(history):
        second.undo()
        np.testing.assert_array_equal(seen(second), before)
    assert (reopened(root)[1].can_undo, list((root / "masks").glob("*.png"))) == (False, [])


def test_another_programs_mask_is_learned_from_and_never_changed(tmp_path, net):
    odd = X.copy()
    odd[4, :, :28] = 75  # This lies halfway between the background's tone and the bar's.
    write_images(tmp_path / "in", odd)
    write_images(tmp_path / "masks", MASKS[:2])
    data, painted = reopened(tmp_path)
    with pytest.raises(InputError, match="another program"):
        painted.paint(1, 1, [(5, 5)], 3)
    (helper := Helper(data, net, painted)).look_ahead(())
    assert np.mean(helper.outline(3) == MASKS[2]) > 0.95
    assert helper.least_sure(()) == 5
    with (
        canvas.claimed(tmp_path / "masks"),
        pytest.raises(InputError, match="Another page"),
        canvas.claimed(tmp_path / "masks"),
    ):
        pass


@contextlib.contextmanager
def page_on(root, net):
    command = [Path(sys.executable).with_name("dgdn"), "label", root / "in", "--no-browser"]
    command += ["--masks", root / "masks", "--backbone", net]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process,
        sync_playwright() as driver,
    ):
        try:
            page = driver.chromium.launch(executable_path=BROWSER).new_page()
            page.on("pageerror", lambda error: pytest.fail(str(error)))
            page.goto(process.stdout.readline().strip())
            yield page, process
        finally:
            process.kill()


@pytest.mark.skipif(not BROWSER, reason="Chromium is not installed")
def test_painting_in_a_browser(tmp_path, net):
    write_images(tmp_path / "in", X)
    with page_on(tmp_path, net) as (page, process):

        def settled(words):
            expect(page.locator("#activity")).to_contain_text(words, timeout=30_000)

        def paint(*points):
            box = page.locator("#wet").bounding_box()
            for turn, (x, y) in enumerate(points):
                page.mouse.move(box["x"] + x * box["width"] / 64, box["y"] + y * box["height"] / 48)
                if not turn:
                    page.mouse.down()
            page.mouse.up()

        def saved():
            with Image.open(tmp_path / "masks" / name) as file:
                return np.asarray(file)

        settled("Name a class")
        name = page.inner_text("#file")
        top = np.flatnonzero(MASKS[int(name[:3]), :, 52] == 2)[0]
        page.fill("#name", "<b>bar")
        page.keyboard.press("Enter")
        settled("Paint a stroke")
        expect(page.locator('#classes [aria-pressed="true"]')).to_contain_text("<b>bar")
        paint((52.5, top + 3), (52.5, top + 15))
        page.keyboard.press("0")
        paint((2, 46.5), (62, 46.5), (62, 2))
        settled("All is saved")
        expect(page.locator("#outline")).to_be_visible()
        assert (saved()[top + 9, 52], saved()[46, 30], saved()[1, 1]) == (1, 0, 255)
        page.keyboard.press("e")
        paint((20, 46.5), (40, 46.5))
        settled("All is saved")
        assert saved()[46, 30] == 255
        page.keyboard.press("n")
        expect(page.locator("#file")).not_to_have_text(name, timeout=60_000)
        page.keyboard.press("z")
        expect(page.locator("#file")).to_have_text(name, timeout=60_000)
        assert saved()[46, 30] == 0
        process.kill()
        paint((5, 5), (9, 9))
        expect(page.locator("#problem")).to_contain_text("That was not saved")
    run = dgdn.train(tmp_path / "in", masks=tmp_path / "masks", backbone=net, out=tmp_path / "run")
    assert run.predict(X[int(name[:3])])[0].mask[top + 9, 53] == 1
