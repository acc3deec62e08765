import json
import shlex

import numpy as np
import pytest
from helpers import BROWSER, TINY, python, shapes
from playwright.sync_api import expect, sync_playwright

NAMES = ["<script>alert(1)</script>", '"><img src=x>', "猫 & {{ 7*7 }}"]
WRONG = 4


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    """A run with one wrong label among those it trains on, and one among those it is scored on."""
    folder = tmp_path_factory.mktemp("report")
    (x, y), (x_test, y_test) = shapes(400), shapes(60, seed=1)
    y[45:], y[WRONG], y_test[0] = -1, 0, 2
    np.savez(folder / "<b>.npz", x=x, y=y, x_test=x_test, y_test=y_test, class_names=NAMES)
    options = ["--out", "run", "--steps", 300, "--architecture", TINY, "--compare"]
    options += ["--cross-validate"]
    python("-c", "import _dgdn_command as c; c.main()", "train", "<b>.npz", *options, cwd=folder)
    return folder / "run"


def test_names_are_escaped(reported):
    html = (reported / "report.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;alert(1)" in html
    assert "<script" not in html


@pytest.mark.skipif(not BROWSER, reason="Neither Chromium nor Chrome is on the PATH")
def test_the_report_in_a_browser(reported):
    metrics, events = json.loads((reported / "metrics.json").read_text()), []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=BROWSER)
        page = browser.new_page(offline=True, viewport={"width": 390, "height": 800})
        for event in ("request", "dialog", "pageerror", "console"):
            page.on(event, lambda what: events.append(getattr(what, "url", what)))
        page.goto(address := (reported / "report.html").as_uri())

        def texts(selector):
            return page.locator(selector).all_inner_texts()

        assert [event for event in events if not str(event).startswith("data:")] == [address]
        assert texts("h1") == ["<b>.npz"]
        estimate = metrics["estimate"]
        assert (estimate["method"], estimate["images"]) == ("cross-validation", 45)
        assert texts("#error b") == [f"{metrics['test']['error']:.1%}"]
        assert f"{metrics['test']['interval'][1]:.1%}" in texts("#error")[0]
        assert f"{estimate['interval'][1]:.1%}" in texts("#classes")[0]
        weakest = min(metrics["test"]["classes"], key=lambda row: row["recall"])
        missed = f"Of 100 images of {weakest['name']}, {100 - 100 * weakest['recall']:.0f} will be"
        assert texts(".figure")[0].startswith(missed)
        assert page.locator("#next").bounding_box()["y"] < 800
        assert "nats" not in texts("body")[0]
        asked = {shlex.split(command)[-1] for command in texts("#thresholds code")}
        assert {f"{name}=0.9" for name in NAMES} | {"0.05"} <= asked
        assert "This takes 99 held-out labels" in texts("#thresholds")[0]
        assert f"{metrics['comparison']['labels_only_error']:.2%}" in texts("#unlabeled")[0]
        assert texts("#classes tbody th") == texts("#confusion thead th") == NAMES
        counts = np.reshape(
            [int(t.replace("·", "0")) for t in texts("#confusion tbody td")], (3, 3)
        )
        assert counts.sum(axis=1).tolist() == [19, 20, 21]
        assert 1 - counts.trace() / 60 == pytest.approx(metrics["test"]["error"])
        assert "<b>.npz:x_test[0]" in texts("#mistakes small")
        assert f"<b>.npz[{WRONG}]" in texts("#suspects small")[:3]
        assert len(texts("#thresholds .present")) == len(texts("#thresholds table"))
        picture = page.locator("#heat .card").first
        picture.locator("button").press("Enter")
        assert picture.locator(".heat").bounding_box()["width"] > 350
        expect(picture.locator("figcaption")).to_be_in_viewport(ratio=1)
        picture.locator("input").uncheck()
        assert not picture.locator(".heat").is_visible()
        page.keyboard.press("Escape")
        assert picture.locator("img").first.bounding_box()["width"] < 200
        page.locator("#inside > summary").click()
        assert "nats" in texts("body")[0]
        assert page.locator("#reconstructions img").count() == 24
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        browser.close()
