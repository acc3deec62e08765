"""Runs must not harm each other, or their user's files."""

import sqlite3

import numpy as np
import pytest
from helpers import TINY, class_folders, shapes, small_backbone, write_images

import keras_dgdn as dgdn
from keras_dgdn.runs.folder import RunFolder


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("DGDN_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_second_run_is_refused_and_a_user_s_files_stay(tmp_path):
    class_folders(images := tmp_path / "images", 9)
    theirs = [tmp_path / "run" / name for name in ("unfinished/notes.npz", "demo.png", ".dgdn-x/a")]
    for path in theirs:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    options, refusals = {"out": tmp_path / "run", "steps": 2, "architecture": TINY}, []

    def intrude(report):
        if report.milestone:
            with pytest.raises(ValueError, match="Another run is still writing") as refusal:
                dgdn.train(images, overwrite=True, **options)
            refusals.append(refusal)

    dgdn.train(images, overwrite=True, progress=intrude, **options)
    assert len(refusals) >= 3
    assert [path.read_text() for path in theirs] == ["mine"] * 3
    with pytest.raises(ValueError, match="pass --overwrite"):
        dgdn.train(images, **options)


@pytest.mark.parametrize("name", ["settings.json", "main.npz"])
def test_a_user_s_file_with_a_checkpoint_s_name_is_not_replaced(tmp_path, name):
    (tmp_path / "unfinished").mkdir()
    (tmp_path / "unfinished" / name).write_text('{"theme": "dark"}')
    with (
        pytest.raises(ValueError, match=f"{name}, which belongs to no"),
        RunFolder(tmp_path).claimed(True),
    ):
        pass


def test_a_run_keeps_the_pixels_that_it_started_with(tmp_path, cache):
    x, other = shapes(4)[0], shapes(4, seed=1)[0]
    write_images(tmp_path / "a", x)
    started = dgdn.read_images(tmp_path / "a")
    write_images(tmp_path / "a", other)
    np.testing.assert_array_equal(dgdn.read_images(tmp_path / "a").train.x[:], other)
    np.testing.assert_array_equal(started.train.x[:], x)
    damage_rows(cache)
    with pytest.raises(
        ValueError, match=r"lost the pixels of .*000\.png, and that file has changed"
    ):
        started.train.x[:]


def damage_rows(cache):
    for path in cache.glob("*.sqlite"):
        with (db := sqlite3.connect(path)):
            db.execute("UPDATE rows SET value = zeroblob(length(value))")
        db.close()


def damage_files(cache):
    for path in cache.glob("*.sqlite"):
        path.write_bytes(b"not a database" * 1000)


def cut_files(cache):
    for path in cache.glob("*.sqlite"):
        whole = bytearray(path.read_bytes())
        whole[27] += 1  # SQLite's count of changes, so that open readers look again.
        path.write_bytes(whole[: len(whole) // 2])


def delete_files(cache):
    for path in cache.glob("*.sqlite"):
        path.unlink()


@pytest.mark.parametrize("damage", [damage_rows, damage_files, cut_files, delete_files])
def test_damage_to_the_cache_is_mended(tmp_path, cache, damage):
    write_images(tmp_path / "a", x := shapes(40)[0])
    data = dgdn.read_images(tmp_path / "a")
    modelled = dgdn.ImageVAE((12, 12, 1), backbone=small_backbone()).modelled
    features = modelled.keep(data.train.x)
    expected = features[:]
    damage(cache)
    np.testing.assert_allclose(features[:], expected, atol=1e-6)
    np.testing.assert_array_equal(data.train.x[:], x)
    damage(cache)
    np.testing.assert_allclose(modelled.inputs(255 - x, keep=True), modelled.inputs(255 - x))
    np.testing.assert_array_equal(dgdn.read_images(tmp_path / "a").train.x[:], x)
