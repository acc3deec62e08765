"""Every flag that would change nothing in its run is refused, and the message names it."""

import json
import shlex

import numpy as np
import openpyxl
import pytest
from helpers import class_folders, shapes, tiny_dinov2, write_images

import keras_dgdn

TRAIN, SOLVE = "train in --out new", "train in --out new --backbone dino"
DISTILL, NORMAL = "distill run in --out new", "train in/bar --out new"
ONNX, KERAS = "run/model.onnx", "run/model.keras"
READERS = ["check in", TRAIN, DISTILL, f"evaluate {ONNX} in", "suggest in", f"suggest {ONNX} in"]
# A command, and the flags that would each change nothing in it.
IDLE = [
    *((each, ["--encoding cp1251", "--file-column a", "--label-column a"]) for each in READERS),
    *((f"{each} --labels a.xlsx", ["--encoding cp1251"]) for each in READERS),
    *((f"{each} --labels a.csv", ["--caption-column a"]) for each in READERS[:2] + READERS[3:4]),
    *(
        (
            f"check flat --captions {each}",
            ["--file-column a", "--caption-column a", "--group-column a"],
        )
        for each in ("coco.json", "flickr.txt", "flat")
    ),
    ("check flat --captions coco.json", ["--label-column a", "--multi-label"]),
    ("check a.npz", ["--exclude a", "--size 8"]),
    ("check in", ["--validation 0.01"]),
    ("check split.npz", ["--validation 0", "--validation 0.2"]),
    ("train split.npz --out new", ["--validation 0", "--cross-validate"]),
    (TRAIN, ["--cell lstm", "--two-step", "--compare", "--validation 0.01"]),
    (f"{TRAIN} --steps 5", ["--minutes 1"]),
    (f"{TRAIN} --start-from {KERAS}", ["--recipe paper", "--architecture 8@1", "--size 8"]),
    (SOLVE, ["--head softmax", "--augment none", "--architecture 8@1"]),
    (f"{SOLVE} --steps 5", ["--augment photo", "--augment overhead"]),
    (NORMAL, ["--recall bar=0.5", "--max-error 0.5", "--cross-validate", "--no-cross-validate"]),
    ("train flat --captions coco.json --out new", ["--head svm", f"--start-from {KERAS}"]),
    (DISTILL, ["--backbone dino", "--multi-label"]),
    (
        f"predict {ONNX} in",
        ["--beam 2", "--draws 2", "--seed 1", "--temperature 1", "--backbone dino"],
    ),
    (f"predict {KERAS} in", ["--beam 2", "--draws 2", "--seed 1", "--temperature 1"]),
    (f"predict {ONNX} in --json", ["--csv"]),
    ("predict captioner.keras in", ["--seed 1", "--backbone dino"]),
    ("predict captioner.keras in --temperature 1", ["--beam 2"]),
    *((f"{each} {ONNX} a.npz", ["--exclude a"]) for each in ("predict", "embed")),
    (f"evaluate {ONNX} in", ["--beam 2", "--backbone dino", "--multi-label"]),
    (f"serve {ONNX}", ["--backbone dino"]),
    (f"embed {ONNX} in", ["--overwrite", "--backbone dino"]),
    ("suggest in", ["--overwrite", "--device cuda"]),
    (f"suggest {ONNX} in", ["--overwrite", "--backbone dino"]),
    (f"export {KERAS} new.onnx", ["--max-changed 0.1", "--images in", "--beam 2", "--draws 2"]),
    (f"export {KERAS} new.onnx --int8", ["--beam 2"]),
    (f"export {KERAS} new.onnx --no-novelty", ["--false-alarms 0.2"]),
    ("zoo get mnist-100", ["--overwrite", "--backbone dino"]),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, captioner):
    root, (x, y) = tmp_path_factory.mktemp("idle"), shapes(12)
    class_folders(root / "in", 12)
    write_images(root / "flat", x[:2])
    tiny_dinov2(root / "dino")
    np.savez(root / "a.npz", x=x, y=y)
    np.savez(root / "split.npz", x_train=x[:6], y_train=y[:6], x_val=x[6:], y_val=y[6:])
    (root / "a.csv").write_text("file,label\nbar/000.png,bar\nbox/000.png,box\n")
    (book := openpyxl.Workbook()).active.append(["file", "label"])
    book.active.append(["bar/000.png", "bar"])
    book.save(root / "a.xlsx")
    coco = {"images": [{"id": 1, "file_name": "000.png"}]}
    (root / "coco.json").write_text(
        json.dumps(coco | {"annotations": [{"image_id": 1, "caption": "a bar"}]})
    )
    (root / "flickr.txt").write_text("000.png#0\ta bar\n")
    (root / "flat" / "000.txt").write_text("a bar\n")
    captioner.save(root / "captioner.keras")
    keras_dgdn.train(root / "in", out=root / "run", backbone=root / "dino")
    return root


@pytest.mark.parametrize(("command", "flag"), [(c, flag) for c, flags in IDLE for flag in flags])
def test_a_flag_that_would_change_nothing_is_refused(dgdn, folder, monkeypatch, command, flag):
    monkeypatch.chdir(folder)
    message = dgdn(*shlex.split(f"{command} {flag}"), fails=True)
    name = flag.split()[0].removeprefix("--").removeprefix("no-")
    assert message.startswith("Error: Expected")
    assert name in message
    assert not any(folder.glob("new*"))
