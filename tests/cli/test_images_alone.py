import json
import re

import numpy as np
from helpers import ROOT, TINY, shapes, write_images
from PIL import Image


def test_without_labels_a_run_gives_pictures_and_novelty(dgdn, tmp_path, rng):
    paths = write_images(tmp_path / "images", shapes(60)[0])
    paths[1].rename(paths[1].with_name("<b>.png"))
    dgdn(
        "train",
        paths[0].parent,
        "--out",
        run := tmp_path / "run",
        "--steps",
        50,
        "--architecture",
        TINY,
    )
    page = (run / "report.html").read_text("utf-8")
    assert {"samples", "unusual", "walks", "dictionary_3", "switches", "reconstructions"} < set(
        re.findall(r'<section id="(\w+)"', page)
    )
    assert "<b>.png" not in page
    (odd,) = write_images(tmp_path / "odd", rng.integers(0, 256, (1, 12, 12, 1), "uint8"))
    threshold = json.loads((run / "metrics.json").read_text())["novelty_threshold"]
    for model in ("model.onnx", "model.keras"):
        lines = dgdn("predict", run / model, paths[0], odd, "--json").splitlines()
        usual, strange = map(json.loads, lines)
        assert usual["novelty"] < threshold < strange["novelty"]
        assert (usual["novel"], strange["novel"]) == (False, True)


def test_novelty_beside_labels(dgdn, run, tmp_path):
    (blank,) = write_images(tmp_path, np.zeros((1, 12, 12, 1), "uint8"))
    line = dgdn("predict", run / "model.keras", blank, "--novelty").split()
    assert line[4:] == ["novel", "unsure"]
    assert "`dgdn export --novelty`" in dgdn(
        "predict", run / "model.onnx", blank, "--novelty", fails=True
    )


def test_the_pictures_command(dgdn, run, tmp_path):
    write_images(images := tmp_path / "images", shapes(5)[0])
    command = ["pictures", run / "model.keras", images, "--out", tmp_path / "out"]
    assert len(dgdn(*command).splitlines()) == 9
    with Image.open(tmp_path / "out" / "samples.png") as picture:
        assert picture.height == 3 * 50 - 2  # A row for each class.
    assert "pass --overwrite" in dgdn(*command, fails=True)
    assert "Found neither" in dgdn(*command[:2], tmp_path / "no", *command[3:], fails=True)
    lecture = ROOT / "tests" / "formats" / "1" / "lecture" / "DenseVAE.keras"
    assert "Found a model of the class DenseVAE" in dgdn("predict", lecture, images, fails=True)
