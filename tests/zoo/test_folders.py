import json
import shutil

import numpy as np
import pytest
from helpers import ROOT, SENTENCES, shapes
from hypothesis import given
from hypothesis import strategies as st

import dgdn_runtime
import keras_dgdn as dgdn
from dgdn_runtime import InputError, presets
from dgdn_runtime.manifest import Manifest
from keras_dgdn.zoo import writing as folders

FORMATS = ROOT / "tests" / "formats" / "1"


def test_a_preset_gives_what_its_model_gave_and_trains_on(trained, run, tmp_path):
    folder, (x, y) = tmp_path / "new" / "shapes", shapes(9)
    trained.save_to_preset(folder, card={"title": "Shapes", "terms": "Für alle."})
    loaded, expected = dgdn.from_preset(folder), trained.predict(x, verbose=0)
    assert loaded.get_config() == trained.get_config()
    np.testing.assert_array_equal(loaded.predict(x, verbose=0), expected)
    np.testing.assert_array_equal(loaded.novelty(x), trained.novelty(x))
    hole = np.eye(12, dtype=bool)[..., None]
    np.testing.assert_array_equal(loaded.filler.get_weights()[0], trained.filler.get_weights()[0])
    assert loaded.inpaint(x, hole).shape == x.shape
    served = dgdn_runtime.load(folder).predict(x)
    np.testing.assert_allclose([each.probabilities for each in served], expected, atol=1e-4)
    assert "## Terms\n\nFür alle." in (folder / "README.md").read_text("utf-8")
    assert (folder / "model.keras").stat().st_size < (run / "model.keras").stat().st_size / 3
    loaded.fit(x, y, steps=2, verbose=0)
    assert (loaded.predict(x, verbose=0).argmax(axis=1) == expected.argmax(axis=1)).all()


def test_a_preset_on_a_backbone_holds_only_its_own_weights(tiny):
    backbone, x = FORMATS / "captions" / "backbone.keras", shapes(3)[0]
    model = dgdn.load(FORMATS / "captions" / "model.keras", backbone=backbone)
    model.save_to_preset(tiny)
    assert sorted(p.name for p in tiny.iterdir()) == ["README.md", "model.keras", "preset.json"]
    assert dgdn.from_preset(tiny, backbone=backbone).caption(x) == model.caption(x) == SENTENCES
    with pytest.raises(InputError, match=r"exported locally. Run `dgdn zoo get`"):
        dgdn_runtime.load(tiny)


def test_saving_loses_nobody_s_work(tiny, tmp_path, monkeypatch):
    model = dgdn.from_preset(tiny)
    before = {path: path.read_bytes() for path in tiny.iterdir()}
    run = shutil.copytree(FORMATS / "default", tmp_path / "run")
    for folder, keywords, message in [
        (run, {}, "model.keras exists, and is no preset's"),
        (run / "split.csv", {}, "Found a file"),
        (tiny, {"overwrite": False}, "holds a preset"),
        (tiny, {"card": {"error": 0.1}}, "each topic to its text"),
    ]:
        with pytest.raises(InputError, match=message):
            model.save_to_preset(folder, **keywords)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
        patch.setattr(folders, "card_page", lambda _: 1 / 0)
        folders.write(tiny, presets.read_manifest(tiny), {"model.keras": run / "split.csv"})
    assert {path: path.read_bytes() for path in tiny.iterdir()} == before

    monkeypatch.setattr(folders, "export", lambda _, path: path.write_bytes(b"graph"))
    model.save_to_preset(tiny, card={"title": "Second"})
    assert (tiny / "README.md").read_text().startswith("# Second")
    (tiny / "README.md").write_text("Mine")
    model.save_to_preset(tiny, card={"title": "Third"})
    assert (tiny / "README.md").read_text() == "Mine"
    assert presets.find(tiny).manifest.card == {"title": "Third"}


def test_a_folder_s_files_are_checked(tiny):
    (tiny / "model.keras").write_bytes((tiny / "model.keras").read_bytes()[::-1])
    (tiny / "model.onnx").unlink()
    with pytest.raises(InputError, match=r"model.keras to have the SHA-256 .* altered or cut"):
        dgdn.from_preset(tiny)
    with pytest.raises(InputError, match=r"model.onnx to have the SHA-256 .* Found nothing"):
        dgdn_runtime.load(tiny)


def test_a_name_is_not_hidden_by_a_folder_of_images(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("DGDN_ZOO", str(tiny.parent))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "tiny").mkdir()
    assert presets.find("tiny").folder == tiny
    shutil.copy(tiny / "preset.json", tmp_path / "tiny")
    assert presets.find("tiny").folder.resolve() == tmp_path / "tiny"
    for source, found in [("zoo", "a folder without"), ("Tiny!", "nothing"), (3, "3")]:
        with pytest.raises(InputError, match=f"name, folder or address. Found:? {found}"):
            presets.find(source)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_manifest_that_an_editor_saved(tiny, encoding):
    path, clean = tiny / "preset.json", presets.read_manifest(tiny)
    path.write_text(path.read_text(), encoding, newline="\r\n")
    assert presets.find(path).manifest == clean


def test_manifests_that_are_refused(tiny, edit):
    def keras(**changes):
        return {"files": {"model.keras": {"bytes": 1, "sha256": "0" * 64} | changes}}

    for fields, message in [
        (keras(bytes=2**40), "the limit is"),
        (keras(sha256="abc"), "no SHA-256"),
        ({"files": {}}, "without its fields"),
        ({"format_version": 2}, "Found version 2: upgrade"),
        ({"card": {"summary": "a" * 2**20}}, "more than 1,048,576 bytes"),
    ]:
        edit(**fields)
        with pytest.raises(InputError, match=message):
            presets.find(tiny)
    with pytest.raises(InputError, match="not JSON"):
        Manifest.from_json(b"<html>", "a page")


ANY_JSON = st.recursive(
    st.none() | st.floats() | st.integers() | st.text(),
    lambda each: st.lists(each, max_size=2) | st.dictionaries(st.text(), each, max_size=2),
    max_leaves=4,
)


@given(st.sampled_from(["format_version", "model", "backbone", "card", "files"]), ANY_JSON)
def test_any_manifest_is_read_whole_or_gets_a_message(field, value):
    fields = json.loads((FORMATS / "preset" / "preset.json").read_text()) | {field: value}
    try:
        manifest = Manifest.from_json(json.dumps(fields).encode(), "here")
    except InputError as error:
        assert "here" in str(error)  # noqa: PT017
    else:
        assert Manifest.from_json(manifest.to_json().encode(), "here") == manifest


def test_a_preset_of_format_version_1_still_opens():
    x, expected = shapes(4)[0], np.loadtxt(FORMATS / "default" / "probabilities.txt")
    served = dgdn_runtime.load(FORMATS / "preset").predict(x)
    np.testing.assert_allclose([each.probabilities for each in served], expected, atol=1e-4)
    model = dgdn.from_preset(FORMATS / "preset")
    np.testing.assert_allclose(model.predict(x, verbose=0), expected, atol=1e-4)
