import json

import numpy as np
from helpers import class_folders, shapes, write_images
from PIL import Image


def test_every_file_is_counted_and_every_problem_named(dgdn, tmp_path):
    class_folders(tmp_path / "train", 6)
    class_folders(tmp_path / "val", 3, seed=1)
    x, _ = shapes(6)
    write_images(tmp_path / "val" / "bar", x[:1], ".bmp")
    write_images(tmp_path / "train" / "box", x[1:2], ".tif")
    write_images(tmp_path / "__MACOSX" / "deep", x[:2])
    Image.fromarray(np.full((5, 7), 60_000, "uint16")).save(tmp_path / "deep.png")
    pages = [Image.new("RGB", (12, 12), colour) for colour in ("red", "blue")]
    pages[0].save(tmp_path / "pages.tif", save_all=True, append_images=pages[1:])
    whole = (tmp_path / "train" / "bar" / "000.png").read_bytes()
    for name, content in {
        "cut.png": whole[:90],
        "empty.jpg": b"",
        "Thumbs.db": b"",
        "a.txt": b"a",
    }.items():
        (tmp_path / name).write_bytes(content)
    found = json.loads(dgdn("check", tmp_path, "--json"))
    assert found["files"] == sum(path.is_file() for path in tmp_path.rglob("*")) == 19
    assert [found[k] for k in ("images", "unreadable", "ignored", "labeled", "unlabeled")] == [
        13,
        2,
        4,
        11,
        2,
    ]
    assert found["classes"] == {"bar": 4, "box": 4, "pole": 3}
    assert found["splits"]["val"] == {"labeled": 4, "unlabeled": 0}
    assert found["sizes"] == {"12×12×1": 11, "12×12×3": 1, "5×7×1": 1}
    assert found["depths"] == {"8-bit": 12, "16-bit": 1}
    assert (found["duplicates"], found["leaks"]) == (1, 1)
    assert found["notes"][0].endswith("are left out of every score: 1 of 4.")
    assert found["notes"][1:] == ["Files with several pages or frames give the first: 1."]
    problems = "\n".join(found["problems"])
    for part in (
        "cut.png",
        "empty.jpg",
        "Leakage: train/bar/000.png in train and val/bar/000.bmp in val",
        "train/box/000.tif is 'box' and train/pole/000.png is 'pole'",
    ):
        assert part in problems
    found, summary = dgdn("check", tmp_path).split("\n\n")
    assert "cut.png" in found
    assert summary.startswith("19 files: 13 images, 2 unreadable, 4 ignored\n")


def test_a_group_on_both_sides_is_leakage_and_one_label_is_too_few(dgdn, tmp_path):
    write_images(tmp_path / "a", shapes(3)[0])
    table = tmp_path / "t.csv"
    table.write_text("id,label,ward,split\n000,x,W1,train\n001,y,w2,train\n002,x,w1,val\n9,x,,\n")
    found = json.loads(
        dgdn("check", tmp_path / "a", "--labels", table, "--group-column", "ward", "--json")
    )
    assert (found["leaks"], found["rows_without_image"]) == (1, 1)
    assert "group 'w1' has images in train and in val" in found["problems"][1]
    table.write_text("id,label\n000,x\n")
    assert "at least two images" in dgdn("check", tmp_path / "a", "--labels", table, fails=True)


def test_a_cache_that_cannot_be_written_is_named(dgdn, tmp_path, monkeypatch):
    class_folders(tmp_path / "a", 3)
    monkeypatch.setenv("DGDN_CACHE", str(cache := tmp_path / "a" / "bar" / "000.png" / "cache"))
    message = dgdn("check", tmp_path / "a", fails=True)
    assert f"cache in {cache}" in message
    assert "DGDN_CACHE" in message
