"""Many images: bounded caches, features that are computed once, and a cluster of workers."""

import os
import signal
import stat

import numpy as np
import pytest
from helpers import marked, tiny_dinov2, write_images
from PIL import Image

import keras_dgdn as dgdn
from dgdn_runtime import InputError, storage
from keras_dgdn.features import cache, engines
from keras_dgdn.learning import enough
from keras_dgdn.using.naming import Namer


@pytest.fixture
def train(tmp_path, monkeypatch):
    """Trains with a cache of its own, on 20 labeled images, 60 without a label and 20 to test."""
    x = marked(100, (28, 28))[0]
    for folder, some in {
        "train/a": x[:20:2],
        "train/b": x[1:20:2],
        "train/unlabeled": x[20:80],
        "test/a": x[80::2],
        "test/b": x[81::2],
    }.items():
        write_images(tmp_path / "in" / folder, some)
    tiny_dinov2(tmp_path / "net")

    def run(name, **keywords):
        monkeypatch.setenv("DGDN_CACHE", str(tmp_path / f"{name}-cache"))
        return dgdn.train(
            tmp_path / "in", out=tmp_path / name, backbone=tmp_path / "net", **keywords
        )

    return run


@pytest.fixture
def computed(monkeypatch):
    """Collects the images whose features this process computes."""
    found, compute = [], engines.in_session
    monkeypatch.setattr(engines, "in_session", lambda s, x: (found.extend(x), compute(s, x))[1])
    return found


def probabilities(run, **keywords):
    return [each.probabilities for each in run.predict(run.path.parent / "in", **keywords)]


def test_small_caches_change_no_answer_and_no_feature_is_computed_twice(
    train, tmp_path, monkeypatch, computed
):
    expected, usual = probabilities(train("roomy")), len(computed)
    monkeypatch.setenv("DGDN_CACHE_GB", "0.00006")
    found = train("tight")
    assert len(computed) == 2 * usual
    np.testing.assert_allclose(probabilities(found), expected, atol=1e-5)
    for kind in ("features", "images"):
        sizes = [
            sum(p.stat().st_size for p in (tmp_path / f"{name}-cache").glob(f"{kind}-*.sqlite"))
            for name in ("roomy", "tight")
        ]
        assert sizes[1] < 0.7 * sizes[0]
    assert not (found.path / "unfinished").exists()


def test_a_run_looks_at_no_more_images_than_it_can_use(train, monkeypatch, computed):
    monkeypatch.setattr(enough, "MOST_UNLABELED", 10)
    found = train("run").metrics
    assert len({image.tobytes() for image in computed if (image % 1 == 0).all()}) <= 50 + 8
    assert (found["labeled"], found["unlabeled"]) == (20, 60)
    assert any("A sample of 30 of the 80" in note for note in found["notes"])


def test_a_sample_of_many_labels_is_fair_and_has_every_class():
    y = np.r_[np.zeros(80_000, int), np.ones(20_000, int), 2, np.full(9000, -1)]
    counts = np.bincount(y[enough.rows(y)] + 1)
    assert (counts[0], counts[3], counts[1:].sum() <= 20_000) == (5000, 1, True)
    assert counts[1] / counts[2] == pytest.approx(4, rel=0.12)


@pytest.mark.filterwarnings("ignore")
def test_a_cluster_answers_as_one_machine_does_though_a_worker_is_killed(
    train, computed, monkeypatch
):
    from distributed import Client, LocalCluster

    expected = probabilities(train("alone"))
    cache._kept_open.cache_clear()
    computed.clear()
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **local) as workers, Client(workers) as watcher:
        victims, gather = list(watcher.run(os.getpid).values()), Client.gather

        def killing(client, tasks):
            """One worker dies in training and one in predicting, each while it has tasks."""
            if len(victims) > left:
                os.kill(victims.pop(), signal.SIGKILL)
            return gather(client, tasks)

        monkeypatch.setattr(Client, "gather", killing)
        left, address = 1, workers.scheduler_address
        run, left = train("shared", cluster=address), 0
        found = probabilities(run, cluster=address)
    assert not victims
    assert len(computed) < 20
    np.testing.assert_array_equal(probabilities(run), expected)
    np.testing.assert_allclose(found, expected, atol=1e-4)  # Batches round differently.
    with pytest.raises(InputError, match="that is no address"):
        run.predict([], cluster="")


def test_predict_tells_of_videos_and_of_further_pages(train, tmp_path):
    run, frames = train("run"), [Image.new("L", (28, 28), tone) for tone in (0, 99)]
    (folder := tmp_path / "new").mkdir()
    frames[0].save(folder / "a.gif", save_all=True, append_images=frames[1:])
    (folder / "b.mov").write_bytes(b"video")
    with (
        pytest.warns(UserWarning, match="Videos are left out: 1"),
        pytest.warns(UserWarning, match="first: 1, such as .*a.gif"),
    ):
        assert len(run.predict(folder)) == 1


def test_a_name_is_given_once_and_without_a_search():
    namer = Namer()
    given = [next(namer.free(stem, ".png")).name for stem in ("a", "a (3)", "A", "a", "a (2)")]
    assert given == ["a.png", "a (3).png", "A (2).png", "a (4).png", "a (2) (2).png"]


def test_drafts_are_as_readable_as_any_new_folder(tmp_path):
    (tmp_path / "usual").mkdir()
    with storage.replacing(tmp_path / "a") as draft:
        draft.touch()
        modes = [stat.S_IMODE(each.stat().st_mode) for each in (draft.parent, tmp_path / "usual")]
    assert modes[0] == modes[1]
