"""The exports of labelling tools. Each says the same about four images of 40 by 20 pixels."""

import contextlib
import json
import re

import numpy as np
import pytest
from helpers import write_images
from hypothesis import given
from hypothesis import strategies as st

import keras_dgdn as dgdn
from dgdn_runtime import InputError
from keras_dgdn.data import tags
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.exports import coco
from keras_dgdn.data.tables import Columns

SHAPES = [[("no", 4, 2, 12, 10)], [("piqûre", 20, 5, 30, 15), ("no", 0, 0, 8, 4)], []]
CLASSES = ["no", "piqûre"]


def shares(left, top, right, bottom):
    return [left / 40, top / 20, (right - left) / 40, (bottom - top) / 20]


def yolo():
    def line(label, *edges):
        x, y, width, height = shares(*edges)
        return f"{CLASSES.index(label)} {x + width / 2} {y + height / 2} {width} {height}\n"

    files = {f"labels/00{n}.txt": "".join(line(*s) for s in own) for n, own in enumerate(SHAPES)}
    return files | {"data.yaml": "train: ../images\nval: ../images\nnames: [no, piqûre]\n"}


def voc():
    one = "<object><name>{}</name><bndbox><xmin>{}</xmin><ymin>{}</ymin>"
    one += "<xmax>{}</xmax><ymax>{}</ymax></bndbox></object>"
    start = "<annotation><filename>stale.jpg</filename>"
    start += "<size><width>40</width><height>20</height></size>"
    each = ("".join(one.format(c, x + 1, y + 1, *ends) for c, x, y, *ends in own) for own in SHAPES)
    return {f"Annotations/00{n}.xml": f"{start}{own}</annotation>" for n, own in enumerate(each)}


def in_coco():
    found = [(n, *shape) for n, own in enumerate(SHAPES) for shape in own]
    content = {
        "images": [
            {"id": n, "file_name": f"00{n}.png", "width": 40, "height": 20} for n in range(3)
        ],
        "categories": [{"id": n + 5, "name": name} for n, name in enumerate(CLASSES)],
        "annotations": [
            {
                "image_id": n,
                "category_id": CLASSES.index(c) + 5,
                "bbox": [x, y, r - x, b - y],
                "segmentation": [[x, y, r, y, r, b]] * n,
            }
            for n, c, x, y, r, b in found
        ],
    }
    return {"annotations/instances.json": json.dumps(content)}


def cvat():
    one = '<box label="{}" xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>'
    image = '<image name="00{}.png" width="40" height="20">{}</image>'
    each = (image.format(n, "".join(one.format(*s) for s in own)) for n, own in enumerate(SHAPES))
    return {"annotations.xml": f"<annotations>{''.join(each)}</annotations>"}


def labelme():
    def content(own):
        shapes = [
            {"label": c, "points": [[r, b], [x, y]], "shape_type": "rectangle"}
            for c, x, y, r, b in own
        ]
        return json.dumps({"shapes": shapes, "imagePath": "..\\a.png", "flags": {"oily": False}})

    return {f"images/00{n}.json": content(own) for n, own in enumerate(SHAPES)}


def fiftyone():
    found = {
        f"00{n}": [{"label": CLASSES.index(c), "bounding_box": shares(*edges)} for c, *edges in own]
        for n, own in enumerate(SHAPES)
    }
    return {"labels.json": json.dumps({"classes": CLASSES, "labels": found | {"003": None}})}


TOOLS = {tool.__name__: tool() for tool in (yolo, voc, in_coco, cvat, labelme, fiftyone)}
IMAGES = np.random.default_rng(0).integers(0, 256, (4, 20, 40), "uint8")


def write(root, files, encoding="utf-8", folders=("images",)):
    for folder in (each for each in folders if not (root / each).exists()):
        write_images(root / folder, IMAGES)
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode(encoding))
    return root


def read(root, labels=None, several=True):
    return Catalogue(root, labels, Columns(multi_label=several))


def column(catalogue, name):
    return [each for (each,) in catalogue.db.execute(f"SELECT {name} FROM images ORDER BY name")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("tool", TOOLS)
def test_each_tool_gives_the_same_labels_and_shapes(tmp_path, tool, encoding):
    write(tmp_path, TOOLS[tool], encoding)
    first = tmp_path / next(iter(TOOLS[tool]))
    named = first.parent if len(TOOLS[tool]) > 1 else first
    for found in (read(tmp_path), read(tmp_path / "images", named)):
        assert column(found, "label") == ["no", "piqûre;no", tags.NONE, None]
        assert set(column(found, "split")) == {"train"}
        shapes = [found.shapes_of(image) for image in column(found, "id")]
        assert shapes.pop() is None
        for own, expected in zip(shapes, SHAPES, strict=True):
            corners = [shape.on_image(40, 20) for shape in own]
            boxes = [(*each.min(0), *each.max(0)) for each in corners]
            np.testing.assert_allclose(boxes, [edges for _, *edges in expected], atol=1e-6)
    with pytest.raises(InputError, match="pass --multi-label"):
        read(tmp_path, several=False)


def test_an_image_without_objects_is_a_class_of_its_own_where_each_has_one(tmp_path):
    write(tmp_path, TOOLS["yolo"] | {"labels/001.txt": "0 .5 .5 .1 .1"})
    assert dgdn.check(tmp_path)["classes"] == {"(none)": 1, "no": 2}


def test_names_that_repeat_in_each_split_stay_apart(tmp_path):
    files = {"train/labels/000.txt": "0 .5 .5 .1 .1", "valid/labels/000.txt": "1 .1 .1 .9 .1 .9 .9"}
    files |= {"valid/labels/009.txt": "1 .5 .5 .1 .1", "classes.txt": "a\nb\n"}
    found = read(write(tmp_path, files, folders=["train/images", "valid/images"]))
    assert column(found, "label")[::4] == ["a", "b"]
    assert column(found, "split")[::4] == ["train", "val"]
    assert found.problems.counts == {"rows with no image": 1}


@pytest.mark.parametrize(
    "files",
    [
        TOOLS["voc"] | {"ImageSets/Main/val.txt": "001\r\n", "ImageSets/Main/no_val.txt": "000 1"},
        TOOLS["yolo"] | {"data.yaml": "names: [a, b]\nval: v.txt", "v.txt": "/data/images/001.png"},
        {
            "annotations.xml": TOOLS["cvat"]["annotations.xml"].replace(
                '1.png"', '1.png" subset="Validation"'
            )
        },
    ],
)
def test_an_exports_own_splits(tmp_path, files):
    assert column(read(write(tmp_path, files)), "split") == ["train", "val", "train", "train"]


def test_class_folders_come_before_annotations_but_days_do_not(tmp_path):
    for names, expected in ((["good", "ng"], {"good", "ng"}), (["anna", "bob"], {"no"})):
        files = {f"{names[1]}/000.json": TOOLS["labelme"]["images/000.json"]}
        root = write(tmp_path / names[0], files, folders=names)
        assert set(read(root, several=False).class_names) == expected


BOMB = '<!DOCTYPE a [<!ENTITY b "c">]><annotation>&b;</annotation>'


@pytest.mark.parametrize(
    ("tool", "files", "message"),
    [
        ("voc", {"Annotations/001.xml": BOMB}, "001.xml.*EntitiesForbidden"),
        ("voc", {"Annotations/002.xml": "<annota"}, "XML in .*002.xml"),
        ("yolo", {"labels/001.txt": "\n2 .5 .5 .1 .1"}, "row 2.*no number 2"),
        ("yolo", {"labels/001.txt": "1 10 5 20 15"}, "not a share"),
        ("yolo", {"data.yaml": "names: !!python/object/apply:os.abort [[]]"}, "names of YOLO"),
        (
            "in_coco",
            {"annotations/instances.json": '{"images": [{"file_name'[:-1] + 'e"'},
            "JSON in",
        ),
        ("cvat", {"annotations.xml": "<annotations><track/></annotations>"}, "tracks of a video"),
        ("cvat", {"images/002.txt": "0 .5 .5 .1 .1"}, "YOLO and of CVAT, which differ"),
    ],
)
def test_a_fault_is_named(tmp_path, tool, files, message):
    with pytest.raises(InputError, match=message):
        read(write(tmp_path, TOOLS[tool] | files))


@given(st.lists(st.integers(0, 3000), min_size=2, max_size=9))
def test_packed_runs_are_those_that_coco_packs(runs):
    from pycocotools import mask

    size = [sum(runs), 1]
    packed = mask.frPyObjects({"counts": runs, "size": size}, *size)["counts"].decode()
    assert coco._runs(packed) == runs


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {tool: tmp_path_factory.mktemp(tool) for tool in TOOLS}


@pytest.mark.parametrize(
    ("classes", "given", "label"),
    [
        (CLASSES, 1, "piqûre"),
        (CLASSES, 1.0, "piqûre"),
        (CLASSES, "1", "piqûre"),
        (["1", "2"], "1", "1"),
    ],
)
def test_fiftyones_class_numbers_may_be_written_in_any_way(tmp_path, classes, given, label):
    content = json.dumps({"classes": classes, "labels": {"000": given}})
    assert (
        column(read(write(tmp_path, {"labels.json": content}), several=False), "label")[0] == label
    )


ODD = ["", "null", "[]", "{}", "[[]]", "-1", "1e999", "NaN", "true", '"\\ud800"', '" "', "9" * 5000]
ODD += ["&a;", "<a>", "*a", "\n", "\0", "[" * 5000, "segmentation", "mask", "polygon", "circle"]
ODD += ['{"size": [2, 2], "counts": "o"}', "ellipse", "points", "samples", "..", "(none)"]


@pytest.mark.parametrize("tool", TOOLS)
@given(data=st.data())
def test_a_damaged_export_is_read_or_refused(folders, tool, data):
    name = data.draw(st.sampled_from(list(TOOLS[tool])))
    pieces = re.findall(r'"[^"]*"|\[[^][]*\]|[\w.]+|\W', TOOLS[tool][name]) or [""]
    other = st.sampled_from(ODD) | st.sampled_from(tuple(pieces)) | st.text(max_size=3)
    for place, text in data.draw(
        st.lists(st.tuples(st.integers(0, len(pieces) - 1), other), max_size=3)
    ):
        pieces[place] = text
    write(folders[tool], TOOLS[tool] | {name: "".join(pieces)})
    with contextlib.suppress(InputError):
        found = read(folders[tool])
        assert found.tags_of(range(1, 5)).shape == (4, len(found.class_names))
        for shape in (each for image in range(1, 5) for each in found.shapes_of(image) or ()):
            assert np.isfinite(shape.on_image(40, 20)).all()
