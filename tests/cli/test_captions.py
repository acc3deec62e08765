import json
import re
import shutil

import pytest
from helpers import SENTENCES, shapes, small_backbone, write_images

from keras_dgdn.training.checkpoints import Checkpoint

TEXTS = [SENTENCES[0], SENTENCES[1], "=1+1 <script>x</script>"]


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda _: None)  # METEOR takes long to start.
    x, y = shapes(60)
    paths = write_images(tmp_path / "photos", x)
    rows = (f"{path.name}#0\t{TEXTS[n]}\n" for path, n in zip(paths[:48], y, strict=False))
    (tmp_path / "captions.txt").write_text("".join(rows) + "gone.png#0\ta dog\n", "utf-8")
    return [tmp_path / "photos", "--captions", tmp_path / "captions.txt"]


def test_from_captions_to_a_served_model(dgdn, photos, tmp_path, monkeypatch):
    checked = json.loads(dgdn("check", *photos, "--json"))
    assert [checked[key] for key in ("images", "labeled", "captions")] == [60, 48, 48]
    assert "'gone.png'" in checked["problems"][0]

    small_backbone().save(backbone := tmp_path / "backbone.keras")
    command = ["train", *photos, "--out", (run := tmp_path / "run"), "--steps", 60]
    command += ["--validation", 0.25, "--backbone", backbone, "--architecture", "24@1/2, 16@1"]
    save = Checkpoint.on_epoch_end

    def fill_the_disk(self, epoch, logs=None):
        if epoch == 1:
            raise OSError(28, "No space left on device")
        save(self, epoch, logs)

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "on_epoch_end", fill_the_disk)
        assert "No space" in dgdn(*command, fails=True)
    rows = photos[2].read_bytes()
    photos[2].write_bytes(rows.replace(b"flat", b"thin"))
    assert "a change of captions" in dgdn(*command, fails=True)
    photos[2].write_bytes(rows)
    assert "Validation: BLEU-1" in dgdn(*command)
    assert "Resuming after step 6" in dgdn.err
    metrics = json.loads((run / "metrics.json").read_text())
    assert metrics["validation"]["rouge_l"] > 0.8 > metrics["validation"]["shuffled"]["rouge_l"]
    assert metrics["history"]["step"] == list(range(6, 61, 6))

    page = (run / "report.html").read_text("utf-8")
    assert len(re.findall(r'<img src="data:image/png[^>]*>\s*<figcaption>\s*<b', page)) == 12 + 12
    assert "<script>" not in page
    assert "&lt;script&gt;" in page

    files = sorted(photos[0].iterdir())[:3]
    lines = dgdn("predict", run / "model.onnx", *files, "--json").splitlines()
    expected = [{"file": str(f), "caption": t} for f, t in zip(files, TEXTS, strict=True)]
    assert list(map(json.loads, lines)) == expected
    assert ",'=1+1 " in dgdn("predict", run / "model.onnx", *files, "--csv")
    assert "a .keras file with --beam" in dgdn(
        "predict", run / "model.onnx", *files, "--beam", 1, fails=True
    )

    backbone.rename(moved := tmp_path / "moved.keras")
    held = json.loads(dgdn("evaluate", run / "model.keras", *photos, "--json"))
    in_keras = json.loads(
        dgdn("evaluate", run / "model.keras", *photos, "--json", "--backbone", moved)
    )
    assert held == in_keras
    served = json.loads(dgdn("evaluate", run / "model.onnx", *photos, "--json"))
    assert "There is no perplexity" in dgdn.err
    assert 1 < in_keras["perplexity"] < 1.5
    assert in_keras | {"perplexity": None} == served
    assert (served["images"], served["left_out"]) == (12, 36)


def test_options_that_do_not_fit(dgdn, photos, run, tmp_path):
    train = ["train", *photos, "--out", tmp_path / "out"]
    assert "labels or captions. Found both" in dgdn(*train, "--labels", photos[2], fails=True)
    assert "no --head" in dgdn(*train, "--head", "svm", fails=True)
    assert "Expected captions with" in dgdn(*train[:2], *train[4:], "--two-step", fails=True)
    assert "Found captions: pass --labels" in dgdn(
        "evaluate", run / "model.onnx", *photos, fails=True
    )
    assert not (tmp_path / "out").exists()
