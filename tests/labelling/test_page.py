"""The labelling page in a browser, by keyboard alone."""

import contextlib
import csv
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import BROWSER, shapes, write_images
from playwright.sync_api import expect, sync_playwright

import keras_dgdn

pytestmark = pytest.mark.skipif(not BROWSER, reason="Neither Chromium nor Chrome is on the PATH")
NAMES = ["<b>bar</b>", "=pole", "猫"]


def truth(name):
    return int(name[:3]) % 3


@contextlib.contextmanager
def opened(folder, *flags):
    """The page, a function that presses keys, and one that reads the table. It ends in a kill."""
    write_images(folder / "in", shapes(150)[0])
    command = [Path(sys.executable).with_name("dgdn"), "label", folder / "in", "--no-browser"]
    command += ["--labels", folder / "t.csv", *flags]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process,
        sync_playwright() as playwright,
    ):
        try:
            address, events = process.stdout.readline().strip(), []
            browser = playwright.chromium.launch(executable_path=BROWSER)
            page = browser.new_page(viewport={"width": 1280, "height": 720})
            for event in ("request", "dialog", "pageerror"):
                page.on(event, lambda what: events.append(str(getattr(what, "url", what))))
            page.goto(address)
            expect(page.locator("#count")).to_contain_text("0 of 150", timeout=60_000)
            expect(page.locator("#activity")).to_be_empty(timeout=60_000)

            def press(*keys):
                for key in keys:
                    page.keyboard.type(key[0]) if isinstance(key, list) else page.keyboard.press(
                        key
                    )
                    page.wait_for_selector("#view[aria-busy=false]")

            def table():
                with (folder / "t.csv").open(encoding="utf-8-sig") as file:
                    return {row["file"]: row for row in csv.DictReader(file) if row["label"]}

            yield page, press, table
            assert [event for event in events if not event.startswith(address)] == []
            assert page.evaluate("document.documentElement.scrollWidth") <= 1280
            browser.close()
        finally:
            process.kill()


def test_from_a_bare_folder_to_a_table_that_trains(tmp_path):
    with opened(tmp_path) as (page, press, table):
        keys = {}
        for _ in range(30):
            number = truth(page.inner_text("#file"))
            press(*([keys[number]] if number in keys else ["n", [NAMES[number]], "Enter"]))
            keys.setdefault(number, str(len(keys) + 1))
        assert sorted(page.locator("#classes .name").all_inner_texts()) == NAMES
        assert all(row["label"].lstrip("'") == NAMES[truth(n)] for n, row in table().items())
        assert sum(row["picked"] == "random" for row in table().values()) >= 6

        name = page.inner_text("#file")
        press("s")
        assert (page.inner_text("#file") != name, len(table())) == (True, 30)
        press("u", keys[(truth(name) + 1) % 3], "u")
        assert (page.inner_text("#file"), len(table())) == (name, 30)
        press(keys[(truth(name) + 1) % 3], "w")
        wrong = [card.get_attribute("title") for card in page.locator(".card").all()]
        press(*["ArrowRight"] * wrong.index(name), keys[truth(name)], "Enter")
        assert table()[name]["label"].lstrip("'") == NAMES[truth(name)]

        press("g")
        shown = [card.get_attribute("title") for card in page.locator(".card").all()]
        assert (len(shown), len(table())) == (24, 31)
        assert page.locator(".card").last.bounding_box()["y"] < 720
        press("z", "h")
        expect(page.locator("#large .heat")).to_be_visible()
        press("Escape", "h", "s", "ArrowRight", "2", "Enter")
        added = [table().get(each, {}).get("label") for each in shown]
        assert (added[0], len(set(added[1:])), len(set(added[2:]))) == (None, 2, 1)
        assert table()[shown[2]]["picked"] == "guess"

        press("r", "Tab", ["stick"], "Enter", "p")
        assert sum(row["label"] == "stick" for row in table().values()) > 22
        assert "With 95% confidence" in page.inner_text("#estimate")
        *words, _, _ = shlex.split(page.inner_text("code"))
    assert words[:2] == ["dgdn", "train"]
    assert keras_dgdn.check(words[2], words[4])["labeled"] == 54


def test_several_labels_and_a_second_tab(tmp_path):
    with opened(tmp_path, "--multi-label") as (page, press, table):
        name, other = page.inner_text("#file"), page.context.browser.new_page()
        press("n", ["a"], "Enter", "n", ["b"], "Enter", "n", ["c"], "Enter", "3")
        other.goto(page.url)
        expect(other.locator("#file")).to_have_text(name)
        assert table() == {}
        press("Enter")
        other.keyboard.press("Enter")
        expect(other.locator("#message")).to_contain_text("meanwhile labeled 'a;b'")
        press("Enter")
        assert [row["label"] for row in table().values()] == ["a;b", "(none)"]
