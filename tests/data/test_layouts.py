"""Folders and names that hold the labels, and the table of what was understood."""

import csv

import numpy as np
import pytest
from helpers import write_images

import keras_dgdn as dgdn
from dgdn_runtime import InputError
from dgdn_runtime.metadata import joined
from keras_dgdn.data import in_names, layout
from keras_dgdn.data.findings import Findings
from keras_dgdn.text import vocabulary

IMAGES = np.random.default_rng(0).integers(0, 256, (8, 12, 12), "uint8")


def read(folders):
    paths = [tuple(each.split("/")) for each in folders.split()]
    found = layout.read(paths, True, Findings())
    return " ".join(
        f"{label or '-'}{f':{split}' * (split != 'train')}"
        for split, label in map(found.get, paths)
    )


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        ("line1/ok line1/ng line2/ok line2/ng line2/No-Label line2", "ok ng ok ng - -"),
        ("2024-01-02/cat 2024-01-02/dog 2024-01-03/cat", "cat dog cat"),
        ("north/deer north/fox north/owl south/deer south/fox", "deer fox owl deer fox"),
        ("hinge/good hinge/bent bolt/good bolt/rusty", "good bent good rusty"),
        ("line1/ok line2/ok", "ok ok"),
        ("site1/may/deer site1/may/fox site2/june/deer site2/june/fox", "deer fox deer fox"),
        ("ok ng line2/ok line2/ng", "ok ng ok ng"),
        ("cat/day1 cat/day2 dog/day1 dog/day2", "cat cat dog dog"),
        ("ok/left ok/right ng/left ng/right", "ok ok ng ng"),
        ("cat/persian cat/other dog/pug dog/other", "cat cat dog dog"),
        ("class1/images class2/images", "class1 class2"),
        ("cat/train cat/test dog/train dog/test", "cat cat:test dog dog:test"),
        ("a/train/good a/test/crack b/train/good b/test/good", "good crack:test good good:test"),
        ("x_train/x_train/a x_train/x_train/b x_test/x_test/a seg_pred/seg_pred", "a b a:test -"),
        ("cat/cat dog/dog _unlabelled not_labeled", "cat dog - -"),
        ("vehicle/bus vehicle/train animal/cat", "vehicle vehicle animal"),
    ],
)
def test_the_classes_are_the_level_that_repeats(folders, expected):
    assert read(folders) == expected


@pytest.mark.parametrize(
    "folders",
    [
        "line1/day1 line1/day2 line2/day1 line2/day2",
        " ".join(f"{a}/{b}/{c}" for a in "xy" for b in ("red", "blue") for c in ("cat", "dog")),
    ],
)
def test_a_layout_that_can_be_read_in_two_ways_is_refused(folders):
    with pytest.raises(InputError, match="one level of folders"):
        read(folders)


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("a/cat.12.jpg", "cat"),
        ("rolled-in_scale_3.png", "rolled-in_scale"),
        ("Cat (3).JPG", "Cat"),
        ("dog7.jpg", "dog"),
        ("3d_print_04_b.jpg", "3d_print"),
        ("12.jpg", None),
        ("IMG_0001.jpg", None),
    ],
)
def test_the_label_in_a_name(name, label):
    assert in_names.label(name) == label


def test_labels_in_names_are_suggested_and_then_read(tmp_path):
    for number, path in enumerate(write_images(tmp_path, IMAGES)):
        path.rename(tmp_path / f"{['cat', 'dog'][number % 2]}.{number}.png")
    assert "--labels-from-names" in dgdn.check(tmp_path)["notes"][0]
    assert dgdn.check(tmp_path, labels_from_names=True)["classes"] == {"cat": 4, "dog": 4}


def test_the_table_of_what_was_understood_can_be_corrected(tmp_path):
    for number, site in enumerate(["=a", "b"]):
        write_images(tmp_path / "in" / site, IMAGES[number::2])
    (tmp_path / "in" / "b" / "clip.MP4").write_bytes(b"\0\0\0 ftypisom")
    (given := tmp_path / "t.csv").write_text(
        "File,RelativePath,label\n000.png,'=a,x\n000.png,b,y\n"
    )
    found = dgdn.check(tmp_path / "in", given, table=(out := tmp_path / "out.csv"))
    assert "Videos are left out: 1, such as b/clip.MP4" in found["notes"][0]
    rows = list(csv.reader(out.read_text("utf-8-sig").splitlines()))
    assert rows[:2] == [["file", "label", "group", "split"], ["'=a/000.png", "x", "", "train"]]
    out.write_text(out.read_text("utf-8-sig").replace("b/001.png,,", "b/001.png,y,"))
    assert dgdn.check(tmp_path / "in", out)["classes"] == {"x": 1, "y": 2}
    with pytest.raises(InputError, match="pass --overwrite"):
        dgdn.check(tmp_path / "in", given, table=out)
    given.write_text("file,label\nb/000.png,\n")
    assert "none has a label" in dgdn.check(tmp_path / "in", given)["refusal"]


@pytest.mark.parametrize(
    ("text", "count"),
    [("钢板有3条裂纹，很长", 10), ("猫が 寝ている", 6), ("แมวสีดำ", 6), ("a t-shirt", 2)],
)
def test_a_script_without_spaces_is_cut_into_characters_and_joined_again(text, count):
    (tokens,) = vocabulary.tokenize([f"{text}。"])
    assert (len(tokens), joined(tokens)) == (count, text)
    words = vocabulary.build([text])
    assert joined(words[n - 2] for n in vocabulary.encode([text], words)[0][:-1]) == text


def test_a_stored_vocabulary_keeps_its_whole_words():
    assert vocabulary.encode(["钢板 裂纹"], ["裂纹", "钢板"])[0].tolist() == [3, 2, 0]
