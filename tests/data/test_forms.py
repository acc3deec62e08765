"""Tables, folders and arrays as laboratories and factories keep them."""

import io
import zipfile

import numpy as np
import openpyxl
import psutil
import pytest
from helpers import shapes, write_images
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps
from scipy import ndimage

import keras_dgdn as dgdn
from dgdn_runtime import InputError
from keras_dgdn.data import tags
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.tables import Columns


def read(tmp_path, content, name="t.csv", count=4, **columns):
    write_images(tmp_path / "in", shapes(count)[0])
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Catalogue(tmp_path / "in", tmp_path / name, Columns(**columns))


def labels(catalogue):
    rows = catalogue.db.execute("SELECT class FROM images ORDER BY name")
    return [[*catalogue.class_names, None][number] for (number,) in rows]


@pytest.mark.parametrize(
    ("pair", "saved", "flag"),
    [
        (("α", "β"), "utf-8", None),
        (("✓", "✗"), "utf-8-sig", None),
        (("猫", "犬"), "utf-16", None),
        (("maçã", "limão"), "cp1252", None),
        (("кот", "пёс"), "cp1251", "cp1251"),
        (("猫", "犬"), "shift_jis", "shift_jis"),
    ],
)
def test_text_in_several_scripts(tmp_path, pair, saved, flag):
    content = "file,label\n000,{}\n001,{}\n".format(*pair).encode(saved)
    found = read(tmp_path, content, encoding=flag)
    assert labels(found)[:2] == list(pair)
    assert ("--encoding" in " ".join(found.notes.lines())) == (saved == "cp1252")


@pytest.mark.parametrize(
    "content",
    [
        "image,labels\n000,1\n001,1.0\n002,0\n003,#N/A\n",
        "file;0;1;width\n000;0;1;12\n001;0.0;1.0;12\n002;TRUE;FALSE;12\n003;;;12\n",
        "file,0,1\n000,,x\n001,,x\n002,x,\n",
        "000.png 1\n001.png   1\n002.png 0\n003.png nan\n",
        "1 000.png\n1 001.png\n0 002.png\n",
        "file label split\n000.png 1 train\n001.png 1 train\n002.png 0 train\n",
        "id,choice,photo\n3,1,/data/upload/1/0a1b2c3d-000.png\n2,1,001.png\n1,0,002.png\n",
    ],
)
def test_each_form_gives_the_same_labels(tmp_path, content):
    assert labels(read(tmp_path, content)) == ["1", "1", "0", None]


def test_numbers_with_exponents_are_marks_and_an_odd_cell_drops_no_class(tmp_path):
    table = "file,a,b\n000,1.000e+00,0\n001,0.00E+00,1\n002,1e0,0\n003,0,1\n"
    assert labels(read(tmp_path, table)) == ["a", "b", "a", "b"]
    with pytest.raises(InputError, match=r"column 'a' of .*, row 6\. Found: 'maybe'"):
        read(tmp_path, table + "000,maybe,0\n")


def test_a_merged_cell_labels_every_row_that_it_spans(tmp_path):
    sheet = (book := openpyxl.Workbook()).active
    for row in [["file", "label"], ["000", "a"], ["001"], ["002"], ["003"]]:
        sheet.append(row)
    sheet.merge_cells("B2:B4")
    book.save(file := io.BytesIO())
    assert labels(read(tmp_path, file.getvalue(), "t.xlsx")) == ["a", "a", "a", None]


@pytest.mark.parametrize(
    "content",
    [
        "file,label\n000,a; b\n001,b\n002,(none)\n",
        "file,label\n000,a\n000,B\n001,b\n001,b\n002,(none)\n",
        "file,tags\n000,\"['a', 'b']\"\n001,\"['b']\"\n002,[]\n",
        "file,tags\n000,a b\n001,b\n002,(none)\n",
        "file,a,b\n000,1,1\n001,0,1\n002,0,0\n003,,\n",
    ],
)
def test_each_form_of_several_labels(tmp_path, content):
    found = read(tmp_path, content, multi_label=True)
    assert found.tags_of(range(1, 5)).tolist() == [[1, 1], [0, 1], [0, 0], [-1, -1]]


@given(st.lists(st.integers(-1, 1), min_size=3, max_size=3))
def test_a_row_of_tags_survives_its_cell(row):
    names = ["a, b", "[c", "d"]
    assert tags.rows([tags.of_row(np.array(row), names)], names).tolist() == [row]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("file,a,b\n000,1,1\n", {}, "row 2.*--multi-label"),
        ("file,label\n" + "".join(f"{i:03},{i / 7:.2f}\n" for i in range(30)), {}, "measurements"),
        ("file,label\n000,é\n".encode("cp1252"), {"encoding": "utf-8"}, "--encoding utf-8"),
        ("file,label\n000,a\n", {"encoding": "klingon"}, "unknown encoding"),
        ("000.png 3 a\n001.png 4 b\n", {}, "Add a header"),
    ],
)
def test_an_ambiguous_table_gets_a_message(tmp_path, content, options, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content, count=30, **options)


def test_label_studio_s_captions_go_by_the_file_and_not_the_task(tmp_path):
    paths = write_images(tmp_path / "in", shapes(2)[0])
    for number, path in enumerate(paths, start=1):
        path.rename(path.with_name(f"{number}.png"))
    rows = [f"is {3 - n},/data/upload/1/0a1b2c3d-{3 - n}.png,{n}\n" for n in (1, 2)]
    (tmp_path / "t.csv").write_text("caption,captioning,id\n" + "".join(rows))
    data = dgdn.read_images(tmp_path / "in", captions=tmp_path / "t.csv")
    assert data.train.captions.tolist() == [["is 1"], ["is 2"]]


def test_a_row_for_another_plate_labels_nothing(tmp_path):
    write_images(tmp_path / "in" / "plate1", shapes(2)[0])
    (table := tmp_path / "t.csv").write_text("file,label\nplate2/001.png,b\nplate1/000.png,a\n")
    for root in (tmp_path / "in", tmp_path / "in" / "plate1"):
        found = dgdn.check(root, table)
        assert (found["classes"], found["rows_without_image"]) == ({"a": 1}, 1)


def photos(count, side=48):
    noise = np.random.default_rng(0).normal(size=(count, side, side))
    return np.uint8(128 + 200 * ndimage.gaussian_filter(noise, (0, 2, 2)))


@pytest.mark.parametrize(
    ("folders", "classes", "splits"),
    [
        ("train/a train/b dev/a eval/b", "a b", "test train val"),
        ("train_2024/a train_2024/b my-test/a", "a b", "test train"),
        ("bus/day1 car/day1 train/day1", "bus car train", "train"),
        ("a b test/a", "a b", "test train"),
        ("Pets/all/cat Pets/all/dog", "cat dog", "train"),
        ("zip/train/a zip/train/b zip/valid/a", "a b", "train val"),
        ("mask no_mask", "mask no_mask", "train"),
        ("train/good test/good test/crack ground_truth/crack", "crack good", "test train"),
    ],
)
def test_what_folders_mean(tmp_path, folders, classes, splits):
    for name, image in zip(folders.split(), photos(9), strict=False):
        write_images(tmp_path / name, [image])
    found = dgdn.check(tmp_path)
    assert (" ".join(found["classes"]), " ".join(found["splits"])) == (classes, splits)


def test_masks_are_never_trained_on_in_silence(tmp_path):
    masks = np.uint8(photos(4) > 150) * 255
    for name in "ab":
        write_images(tmp_path / name, photos(4)["ab".index(name) :: 2], ".jpg")
        write_images(tmp_path / name, masks[:2])
    write_images(tmp_path / "masks", masks)
    found = dgdn.check(tmp_path)
    assert "The 4 files in masks are masks, and are left out." in found["notes"]
    assert '--exclude "*.png"' in found["problems"][0]
    found = dgdn.check(tmp_path, exclude=["*.PNG"])
    assert (found["images"], found["files"], found["problems"]) == (4, 12, [])
    assert dgdn.check(tmp_path, exclude=["a", "*/*.png"])["classes"] == {"b": 2}
    zipfile.ZipFile(tmp_path / "all.zip", "w").close()
    with pytest.raises(InputError, match="Unpack it"):
        dgdn.check(tmp_path / "all.zip")


def test_near_copies_are_found_and_stay_on_one_side(tmp_path):
    paths = write_images(tmp_path / "a", photos(30))
    write_images(tmp_path / "b", photos(60)[30:])
    for row, path in enumerate(paths):
        with Image.open(path) as image:
            copy = [image, ImageOps.mirror(image), image.resize((36, 36))][row % 3]
            copy.save(path.with_suffix(".jpg"), quality=70)
    assert dgdn.check(tmp_path)["duplicates"] == 30
    with pytest.warns(UserWarning, match="seems to be a copy"):
        held = set(dgdn.read_images(tmp_path, validation=0.5).validation.files)
    assert 10 < len(jpegs := {name[:-4] for name in held if name.endswith(".jpg")}) < 20
    assert jpegs == {name[:-4] for name in held if name.startswith("a") and name.endswith(".png")}


def test_arrays(tmp_path, monkeypatch):
    x = shapes(6)[0]

    def check(**arrays):
        np.savez(tmp_path / "a.npz", **arrays)
        return dgdn.check(tmp_path / "a.npz")

    y = np.array(["é".encode(), b"a"])
    found = check(X_train=x[:2], y_train=y, x_valid=x[2:4], x_unlabeled=x[4:], _meta=np.array([{}]))
    assert (found["images"], found["classes"]) == (6, {"a": 1, "é": 1})
    assert "are not used: ['_meta']" in found["notes"][0]
    assert "stood for -1" in check(x=x, y=np.uint8([0, 1, 0, 255, 255, 1]))["problems"][0]
    assert check(x=np.where(x > 200, np.nan, x))["images"] == 6
    for arrays, message in [
        ({"x": np.zeros((6, 3, 12, 12))}, "channels first"),
        ({"x": x, "y": [0] * 6, "class_names": np.arange(10_001)}, "at most 10,000"),
    ]:
        with pytest.raises(InputError, match=message):
            check(**arrays)
    little = psutil.virtual_memory()._replace(available=100)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: little)
    with pytest.raises(InputError, match="do not fit in memory"):
        check(x=x)


def test_a_padded_config_is_refused_unread(tmp_path):
    with zipfile.ZipFile(tmp_path / "m.keras", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("config.json", " " * 8_000_001)
    with pytest.raises(InputError, match="the limit is 8,000,000"):
        dgdn.load(tmp_path / "m.keras")
