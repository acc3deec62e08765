"""Bursts, versions and copies: images that must not be scored as if they were independent."""

import json

import numpy as np
import pytest
from helpers import ROOT
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage

from dgdn_runtime import InputError
from keras_dgdn.data import near_copies, reading, survey
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.source import Source
from keras_dgdn.data.tables import Columns
from keras_dgdn.progress.reports import Reporter
from keras_dgdn.using.evaluating import evaluate
from keras_dgdn.using.opening import open_predictor


def scene(seed):
    noise = np.random.default_rng(seed).normal(size=(40, 48))
    return np.uint8(128 + 200 * ndimage.gaussian_filter(noise, 2))


def save(path, pixels, second=None, camera="A", text=None):
    exif = Image.Exif()
    if second is not None or text:
        time = text or f"2023:05:02 {second // 3600:02}:{second // 60 % 60:02}:{second % 60:02}"
        exif.get_ifd(0x8769).update({0x9003: time, 0xA431: camera})
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, exif=exif, quality=90)


def read(folder, table=None, columns=None, **options):
    catalogue = Catalogue(folder, table, columns or Columns())
    return reading.prepare(catalogue, **options), survey.summarize(catalogue, 100)


def groups(split):
    units, names = split.files.grouping().units, np.array(list(split.files))
    return sorted(names[units == unit].tolist() for unit in np.flatnonzero(np.bincount(units) > 1))


def test_bursts_stay_on_one_side_and_are_told(tmp_path):
    for n in range(180):  # Some bursts cross a minute's end.
        save(tmp_path / "ab"[n // 6 % 2] / f"{n:03}.jpg", scene(n), 59 * (n // 6) + n % 6)
    data, found = read(tmp_path)
    assert "180 images are the frames of 30 bursts" in found["notes"][0]
    assert (len(data.validation.y), found["leaks"]) == (36, 0)
    for split in (data.train, data.validation):
        scenes = [[int(name[2:5]) // 6 for name in names] for names in groups(split)]
        assert scenes == [[each[0]] * 6 for each in scenes]
        assert 6 * len(scenes) == len(split.y)
    assert groups(read(tmp_path, columns=Columns(group=""))[0].train) == []


def test_what_is_no_burst(tmp_path):
    frames = [(0, "A"), (1, "A"), (1, "B"), (9, "A"), (None, "A"), (20, "A"), (21, "A")]
    for n, (second, camera) in enumerate(frames):
        save(tmp_path / "in" / f"{n}.jpg", scene(n), second, camera)
    for n, text in enumerate(["0000:00:00 00:00:00", "    :  :     :  :  "] * 2, start=10):
        save(tmp_path / "in" / f"{n}.jpg", scene(n), text=text)
    (table := tmp_path / "t.csv").write_text("file,label,group\n5.jpg,a,one\n6.jpg,b,two\n")
    data, found = read(tmp_path / "in", table)
    assert (groups(data.train), found["images"]) == ([["0.jpg", "1.jpg"]], 11)


@pytest.mark.parametrize("frames", [1, 15])
def test_a_camera_that_never_pauses_gives_scenes_only_if_it_shows_them(tmp_path, frames):
    for n in range(60):
        save(tmp_path / f"{n:02}.jpg", np.roll(scene(n // frames), n % frames // 5, 1) + n % 5, n)
    expected = [[f"{n:02}.jpg" for n in range(start, start + 15)] for start in range(0, 60, 15)]
    assert groups(read(tmp_path)[0].train) == (expected if frames > 1 else [])


def test_roboflow_s_versions_are_a_group_and_never_scored_after_training(tmp_path):
    names = [
        *("train/cat/1_jpg", "train/cat/1_jpg", "test/cat/1_jpg"),
        *("train/dog/1_jpg", "train/dog/2_png", "train/dog/2_png", "test/dog/3_jpg"),
    ]
    names = [f"{name}.rf.{n:032x}.jpg" for n, name in enumerate(names)]
    for n, name in enumerate(names):
        save(tmp_path / name, scene(n))
    data, found = read(tmp_path)
    assert groups(data.train) == [names[:2], names[4:6]]
    assert (list(data.test.files), found["leaks"]) == (names[6:], 1)
    assert "5 images are Roboflow's versions of 2 photos" in found["notes"][0]
    assert found["notes"][1].endswith("left out of every score: 1 of 2.")
    assert names[2] in found["problems"][0]


@given(st.integers(0, 1000))
def test_no_scored_image_is_related_to_one_of_an_earlier_split(tmp_path_factory, seed):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("a")
    pictures, group = rng.integers(0, 150, (2, 60))
    splits = rng.choice(["train", "val", "test"], 60)
    np.savez(folder / "a.npz", x=np.float32(pictures).reshape(-1, 1, 1))
    rows = (f"a.npz[{i}],{pictures[i] % 2},{group[i]},{splits[i]}\n" for i in range(60))
    (folder / "a.csv").write_text("file,label,group,split\n" + "".join(rows))
    data, found = read(folder / "a.npz", folder / "a.csv")
    linked = (pictures[:, None] == pictures) | (group[:, None] == group)
    linked = np.linalg.matrix_power(linked, 64)
    rank = np.array([["train", "val", "test"].index(name) for name in splits])
    leaked = (linked & (rank < rank[:, None])).any(axis=1)
    for place, split in enumerate((data.train, data.validation, data.test)):
        kept = [int(name[6:-1]) for name in split.files] if split else []
        assert kept == np.flatnonzero((rank == place) & ~leaked).tolist()
    assert found["leaks"] == leaked.sum()


def test_a_validation_split_that_leaks_whole_is_replaced(tmp_path):
    for n in range(20):
        save(tmp_path / "train" / "ab"[n % 2] / f"{n}.png", scene(n))
    save(tmp_path / "val" / "a" / "again.png", scene(0))
    held = list(read(tmp_path, validation=0.2)[0].validation.files)
    assert len([name for name in held if name.startswith("train/")]) >= 3
    assert ("val/a/again.png" in held) == ("train/a/0.png" in held)


@pytest.mark.parametrize("factor", [1, 4])
def test_parts_before_one_camera_are_not_copies(tmp_path, rng, factor):
    for n in range(4):
        part = scene(0).repeat(factor, 0).repeat(factor, 1) // 3
        part[8 * factor : 32 * factor, 8 * factor : 40 * factor] = 220
        part[16 * factor, (14 + 6 * n) * factor :][: 1 + factor] = 100
        save(tmp_path / f"{n}.png", noisy := np.uint8(part + rng.integers(0, 4, part.shape)))
    save(tmp_path / "3-copy.jpg", noisy)
    data, found = read(tmp_path, resizing=reading.Resizing(48 * factor))
    assert (groups(data.train), found["duplicates"]) == ([["3-copy.jpg", "3.png"]], 1)


def test_frames_of_a_still_scene_are_copies_without_any_time(tmp_path, rng):
    for n in range(24):
        save(tmp_path / f"{n:02}.png", np.uint8(scene(n // 8) + rng.integers(0, 3, (40, 48))))
    assert [len(names) for names in groups(read(tmp_path)[0].train)] == [8, 8, 8]


def test_a_second_reading_compares_no_pixels_until_a_file_changes(tmp_path, monkeypatch):
    for n in range(14):
        save(tmp_path / f"{n:02}.jpg", scene(n), n)
    save(tmp_path / "copy.png", scene(0))
    with monkeypatch.context() as patch:
        first = groups(read(tmp_path)[0].train)
        patch.setattr(near_copies, "_Thumbnails", None)
        assert groups(read(tmp_path)[0].train) == first == [["00.jpg", "copy.png"]]
    save(tmp_path / "copy.png", scene(1))
    assert groups(read(tmp_path)[0].train) == [["01.jpg", "copy.png"]]


@pytest.mark.parametrize("name", ["bursts", "augmented-versions", "fixed-camera"])
def test_the_shared_forms(shared_data, name):
    folder = shared_data / "more-forms"
    expected = json.loads((folder / "expected.json").read_text())["folders"][name]
    data, found = read(folder / name)
    trained = (sorted(set(names) - set(expected["test"])) for names in expected["groups"])
    assert groups(data.train) == sorted(trained)
    for key in ("leaks", "duplicates"):
        assert found[key] == expected.get(key, 0)


def test_evaluate_leaves_out_what_leaked(tmp_path):
    model = open_predictor(ROOT / "tests" / "formats" / "3" / "thresholds" / "model.onnx")
    first, second = model.class_names
    for n, name in enumerate([f"train/{first}", f"test/{first}", f"test/{second}"]):
        save(tmp_path / name / "frame.jpg", scene(n), [0, 1, 60][n])

    def scores():
        return evaluate(model, "the model", Source(tmp_path), Reporter())

    assert scores()["images"] == 1
    save(tmp_path / "test" / second / "frame.jpg", scene(0))
    with pytest.raises(InputError, match="all 2 are copies of images in another split"):
        scores()


def test_a_run_of_an_earlier_release_keeps_its_split(tmp_path):
    for n, name in enumerate(["train/a/0", "train/a/1", "train/b/2", "val/a/3"]):
        save(tmp_path / f"{name}.jpg", scene(n), n)
    data = read(tmp_path, resumes_older_run=True)[0]
    assert (groups(data.train), len(data.validation.y)) == ([], 1)
    assert read(tmp_path)[0].validation is None
