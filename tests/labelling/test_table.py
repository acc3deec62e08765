"""No label is lost, and the rest of the user's table stays as it was."""

import io

import numpy as np
import openpyxl
import pytest
import tifffile
from fastapi.testclient import TestClient
from helpers import marked, shapes, small_backbone, write_images
from PIL import Image

import keras_dgdn as dgdn
from dgdn_runtime import InputError
from keras_dgdn.data.source import Source
from keras_dgdn.data.tables import Columns
from keras_dgdn.labelling import pictures
from keras_dgdn.labelling.server import create_app
from keras_dgdn.labelling.session import Change, Session


@pytest.fixture
def start(tmp_path):
    write_images(tmp_path / "in", shapes(12)[0])

    def session(name="t.csv", backbone=None, **columns):
        source = Source(tmp_path / "in", tmp_path / name, None, Columns(**columns))
        return Session(source, backbone, None, print)

    return session


def give(session, name, label, was="", picked="model"):
    return session.apply([Change(name, label, picked, was)])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_the_table_keeps_its_form(start, tmp_path, encoding):
    top = 'My título\n\nnote;Class;File{}\n"a;\nb";maçã;in\\002{}\n x ;;gone.png{}\n'
    (table := tmp_path / "t.csv").write_bytes((top.format("", "", "") + "z;;001").encode(encoding))
    session = start()
    give(session, "001.png", "=limão")
    undo = give(session, "000.png", "maçã")
    expected = top.format(";picked", ";", ";") + "z;'=limão;001;model\n;{};000.png;{}\n"
    assert table.read_bytes() == expected.format("maçã", "model").encode(encoding)
    assert dgdn.check(tmp_path / "in", table)["classes"] == {"=limão": 1, "maçã": 2}
    session.apply(undo)
    assert table.read_bytes() == expected.format("", "").encode(encoding)
    if encoding == "cp1252":
        with pytest.raises(InputError, match="Save the table as CSV UTF-8"):
            give(session, "003.png", "猫")
        assert table.read_bytes() == expected.format("", "").encode(encoding)


def test_a_workbook_gets_a_new_table_beside_it(start, tmp_path, capsys):
    book = openpyxl.Workbook()
    for row in [["file", "label", "plate"], ["000", "a", "p"]]:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    before = (tmp_path / "t.xlsx").read_bytes()
    give(start("t.xlsx"), "001.png", "b")
    assert "cannot be written back" in capsys.readouterr().out
    assert start("t.xlsx").classes() == {"a": 1, "b": 1}
    assert (tmp_path / "t.xlsx").read_bytes() == before
    assert "000.png,a,p,train" in (tmp_path / "t-labels.csv").read_text("utf-8-sig")


def test_two_writers_and_edits_from_outside_lose_nothing(start, tmp_path):
    one, other, table = start(), start(), tmp_path / "t.csv"
    give(one, "000.png", "a")
    give(other, "001.png", "b")
    with pytest.raises(InputError, match="meanwhile labeled 'a'"):
        give(other, "000.png", "b")
    opened = table.read_text("utf-8-sig")
    give(one, "002.png", "c")
    table.write_text(opened + "003.png,d,\n")  # A spreadsheet saves what it read, and a new row.
    assert one.classes() == dict.fromkeys("abcd", 1)
    assert one.book.restored == 1
    table.write_text(table.read_text().replace("002.png,c", "002.png,"))  # This is meant.
    assert one.classes()["c"] == 0
    table.unlink()
    give(one, "004.png", "a")
    assert start().classes() == {"a": 2, "b": 1, "d": 1}
    table.write_text("half saved")
    with pytest.raises(InputError, match="Expected a header row"):
        give(one, "005.png", "a")
    assert table.read_text() == "half saved"


def test_renaming_merging_and_the_mark_for_random_images(start):
    session = start(multi_label=True)
    first, second, third = session.names[:3]
    give(session, first, "a;b")
    give(session, second, "b;c (unknown)", picked="random")
    assert [entry.picked for entry in session.book.entries().values()] == ["random"] * 2
    undo = session.rename("b", "A")
    session.rename("c", "x, y")
    assert session.classes() == {"a": 2, "x, y": 0}
    with pytest.raises(InputError, match="meanwhile"):
        session.apply(undo)
    give(session, third, session.cell([]))
    assert session.book.entries()[third].label == "(none)"


def test_only_the_holder_of_the_address_gets_in(start, tmp_path):
    session = start()
    client = TestClient(create_app(session, "token", 1234), "http://127.0.0.1:1234")
    body = [{"image": 0, "classes": ["a"], "was": "", "picked": "model"}]
    for route, headers in [
        ("/other/labels", {}),
        ("/labels", {}),
        ("/token/labels", {"host": "rebound.invalid:1234"}),
        ("/token/labels", {"origin": "http://127.0.0.1:999"}),
    ]:
        assert client.post(route, json=body, headers=headers).status_code == 403
    assert session.classes() == {}
    assert client.post("/token/labels", json=body).status_code == 200
    assert session.classes() == {"a": 1}
    assert client.get("/token/picture/11").headers["content-type"] == "image/png"
    for route in (
        "picture/12",
        "picture/-1",
        "picture/..%2Ft.csv",
        "server.py",
        "..%2F__init__.py",
    ):
        assert client.get(f"/token/{route}").status_code >= 400


def test_a_dim_image_with_a_hot_pixel_can_be_judged(start, tmp_path, rng):
    pixels = rng.integers(100, 140, (5, 64, 64), "uint16")
    pixels[:, 0, 0] = 65535
    tifffile.imwrite(tmp_path / "in" / "dim.tif", pixels, imagej=True, metadata={"axes": "CYX"})
    shown = np.asarray(Image.open(io.BytesIO(pictures.picture(start(), "dim.tif", 500)[0])))
    assert shown.shape == (64, 64, 3)
    assert shown.std(axis=(0, 1)).min() > 50


def test_a_backbone_s_features_find_a_mark_and_show_it(tmp_path):
    x, y, places = marked(200)
    write_images(tmp_path / "in", x)
    session = Session(
        Source(tmp_path / "in", tmp_path / "t.csv"), small_backbone(side=24), None, print
    )
    session.describe()
    assert (session.activity, session.described.on_backbone) == ("", True)
    for _ in range(20):
        name, _ = session.next_image()
        give(session, name, "ab"[y[int(name[:3])]])
    assert np.mean([y[int(name[:3])] for name in session.model().guessed_as("b")]) > 0.95
    heat = np.asarray(Image.open(io.BytesIO(pictures.heat(session, "001.png")[0])))[..., 3]
    assert (
        np.abs(np.multiply(np.unravel_index(heat.argmax(), heat.shape), 24 / 64) - places[1]).max()
        < 4
    )
