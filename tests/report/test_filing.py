"""What someone who signs a report must be able to rely on."""

import datetime
import hashlib
import re

import numpy as np
import pytest
from bs4 import BeautifulSoup
from helpers import marked, small_backbone, write_images

import keras_dgdn as dgdn
from keras_dgdn.report import overlays


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    small_backbone(side=24).save(path := tmp_path_factory.mktemp("network") / "small.keras")
    return path


def page_of(run):
    return BeautifulSoup((run.path / "report.html").read_text("utf-8"), "html.parser")


def texts(page, selector):
    return [" ".join(each.get_text(" ").split()) for each in page.select(selector)]


def write_table(path, labels, **columns):
    rows = zip((f"{n:03}.png" for n in range(999)), labels, *columns.values(), strict=False)
    path.write_text("\n".join(map(",".join, [["file", "label", *columns], *rows])) + "\n")
    return path


def test_it_names_its_run_and_its_settings_and_no_folder(tmp_path, backbone):
    x, y, _ = marked(80)
    write_images(images := tmp_path / "my photos" / "in", x)
    (images / "broken.png").write_bytes(b"")
    table = write_table(tmp_path / "my photos" / "t.csv", np.array(["good", "spot"])[y])
    table.write_text(table.read_text() + "gone.png,good\n")
    out = tmp_path / "line 3"
    page = page_of(dgdn.train(images, table, out=out, backbone=backbone, recall={"spot": 0.85}))
    digest = hashlib.sha256((out / "model.onnx").read_bytes()).hexdigest()[:16]
    (filed,) = texts(page, "#filing")
    assert all(
        str(part) in filed for part in ("line 3", datetime.date.today(), "model.onnx", digest)
    )
    assert [text.split()[0] for text in texts(page, ".present th")] == ["85%", "No"]
    assert {"in/broken.png:", "t.csv,"} <= set(texts(page, "#problems")[0].split())
    assert str(tmp_path.parent) not in str(page)
    assert "my photos" not in str(page)


def test_a_mistake_s_heat_does_not_come_from_its_own_label(tmp_path, backbone, monkeypatch, rng):
    """The labels mean nothing, so the final model can only have learned them by heart."""
    monkeypatch.setattr(overlays, "embedded_glow", lambda heat: repr(heat.ravel().tolist()))
    x, labels, found = marked(30)[0], rng.choice(["a", "b"], 30), []
    write_images(tmp_path / "in", x)
    for turn in range(2):
        table = write_table(tmp_path / "t.csv", labels, group=list("ghijk" * 6))
        run = dgdn.train(tmp_path / "in", table, out=tmp_path / f"{turn}", backbone=backbone)
        cards = page_of(run).select("#mistakes .card")
        found.append({c.img["alt"]: c.select_one(".heat")["src"] for c in cards})
        if not turn:  # The other labels of one mistake's group change, which its fold never saw.
            name = next(iter(found[0]))
            others = np.setdiff1d(np.arange(int(name[:3]) % 5, 30, 5), int(name[:3]))
            labels[others] = np.where(labels[others] == "a", "b", "a")
    one, other = (np.array(re.findall(r"[-\d.e]+", each[name]), float) for each in found)
    np.testing.assert_allclose(one, other, atol=1e-4 * np.abs(one).max())


def test_heat_has_no_rings():
    heat = np.zeros((8, 8))
    heat[3, 3], heat[6, 6] = 1, -9
    rows, columns = np.nonzero(np.asarray(overlays.glow(heat))[..., 3])
    assert 8 * 2.5 <= min(*rows, *columns) <= max(*rows, *columns) < 8 * 4.5


@pytest.mark.parametrize("tested", [False, True])
def test_a_model_of_good_images_says_what_it_knows(tmp_path, backbone, tested):
    x = marked(200)[0]
    write_images(tmp_path / "in" / "train" / "good", [x[1], x[3], *x[:160:2]])
    if tested:
        write_images(tmp_path / "in" / "test" / "spot", x[161::2])
    page = page_of(dgdn.train(tmp_path / "in", out=tmp_path / "run", backbone=backbone))
    missed, rejected = texts(page, ".figure")
    assert missed.startswith(
        "Of 100 defects" if tested else "How many defects will be missed is un"
    )
    assert "rejected is unknown" in rejected
    assert set(texts(page, "#strays small")[:2]) == {"train/good/000.png", "train/good/001.png"}
    assert texts(page, ".present th") == ["About 1%"]
