"""`dgdn label` with its real model."""

import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import hottest, marked, shapes, small_backbone, write_images
from labelling import tabs
from labelling.desk import Desk, Sheet
from playwright.sync_api import expect

import keras_dgdn
from dgdn_runtime import InputError
from keras_dgdn.features import hub
from keras_dgdn.labelling.assistant import Assistant
from keras_dgdn.labelling.screens import Screen, Wanted
from keras_dgdn.options import Options

NAMES = ["<b>bar</b>", "=pole", "猫"]


def truth(name):
    return int(name[:3]) % 3


def label_by_keyboard(tab, table):
    expect(tab.page.locator("#activity")).to_be_empty(timeout=60_000)
    keys = {}
    for _ in range(30):
        number = truth(tab.text("#file"))
        tab.press(*([keys[number]] if number in keys else ["n", [NAMES[number]], "Enter"]))
        keys.setdefault(number, str(len(keys) + 1))
    assert sorted(tab.page.locator("#classes .name").all_inner_texts()) == NAMES
    assert all(own.lstrip("'") == NAMES[truth(n)] for n, own in Sheet(table).column().items())
    assert list(Sheet(table).column("picked").values()).count("random") >= 6

    name = tab.text("#file")
    tab.press("s")
    assert tab.text("#file") != name
    tab.press("u", keys[(truth(name) + 1) % 3], "u")
    assert (tab.text("#file"), len(Sheet(table).column())) == (name, 30)
    tab.press(keys[(truth(name) + 1) % 3], "w")
    tab.press(*["ArrowRight"] * tab.cards().index(name), keys[truth(name)], "Enter")
    assert Sheet(table).column()[name].lstrip("'") == NAMES[truth(name)]

    tab.press("g")
    expect(tab.page.locator(".card").nth(23)).to_be_in_viewport(ratio=0.9)
    assert len(set(map(truth, tab.cards()))) == 1
    tab.press("Enter", "p")
    assert "With 95% confidence" in tab.text("#estimate")
    return shlex.split(tab.text("code"))


def test_from_a_bare_folder_to_a_table_that_trains(tmp_path):
    write_images(tmp_path / "in", shapes(180)[0])
    command = [Path(sys.executable).with_name("dgdn"), "label", tmp_path / "in", "--no-browser"]
    command += ["--labels", tmp_path / "t.csv"]
    with (
        tabs.launched() as browser,
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process,
    ):
        try:
            tab = tabs.Tab(browser, process.stdout.readline().strip())
            words = label_by_keyboard(tab, tmp_path / "t.csv")
            tab.close()
        finally:
            process.kill()
    assert words[:2] == ["dgdn", "train"]
    assert keras_dgdn.check(words[2], words[4])["labeled"] == 55


def test_the_page_does_not_start_without_its_backbone(tmp_path, monkeypatch):
    def offline(*given):
        raise OSError("no network")

    monkeypatch.setattr(hub, "download", offline)
    write_images(tmp_path / "in", marked(4, (64, 64))[0])
    with pytest.raises(InputError, match="--backbone none"):
        keras_dgdn.label(tmp_path / "in", tmp_path / "t.csv", browser=False)
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_only_a_backbone_s_features_give_heat_and_they_find_a_mark(tmp_path):
    x, y, places = marked(200)
    write_images(tmp_path / "in", x)
    session = (desk := Desk(tmp_path)).session
    for backbone in (None, small_backbone(side=24)):
        session.assistant = Assistant(desk.book.source, Options(backbone=backbone))
        session.assistant.describe()
        assert (session.assistant.activity, session.assistant.has_heat) == ("", bool(backbone))
    for _ in range(20):
        name = Screen(session, Wanted(view="queue")).content()["cards"][0]["name"]
        desk.give(name, "ab"[y[int(name[:3])]])
    cards = Screen(session, Wanted(view="grid", of_class="b")).content()["cards"]
    assert np.mean([y[int(card["name"][:3])] for card in cards]) > 0.95
    assert np.abs(hottest(session.assistant.heat("001.png"), 24) - places[1]).max() < 4
