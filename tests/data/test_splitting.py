import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_dgdn.data import reading, splitting
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.tables import Columns


def prepare(folder, y, groups=None, pictures=None, **options):
    x = np.float32(range(len(y)) if pictures is None else pictures).reshape(-1, 1, 1)
    np.savez(folder / "a.npz", x=x)
    groups = groups or [""] * len(y)
    rows = (f"a.npz[{i}],{c if c >= 0 else ''},{groups[i]}\n" for i, c in enumerate(y))
    (folder / "a.csv").write_text("file,label,patient\n" + "".join(rows))
    return reading.prepare(Catalogue(folder / "a.npz", folder / "a.csv", Columns()), **options)


def test_a_fifth_of_each_class_is_held_out(tmp_path):
    y = [0] * 100 + [1] * 20 + [2] + [-1] * 50
    data = prepare(tmp_path, y)
    assert np.bincount(data.validation.y).tolist() == [20, 4]
    held = list(data.validation.files)
    assert held == list(prepare(tmp_path, y).validation.files)
    assert held != list(prepare(tmp_path, y, seed=1).validation.files)
    again = Catalogue(tmp_path / "a.npz", tmp_path / "a.csv", Columns())
    data = reading.prepare(again, hold_out=lambda: splitting.hold_out(again, None, 0, held))
    assert len(data.validation.y) == len(held)
    assert not set(held) & set(data.validation.files)


@pytest.mark.parametrize("y", [[0, 1] * 49, [*range(10)] * 14])
def test_few_labels_are_all_trained_on_unless_a_share_is_asked_for(tmp_path, y):
    assert prepare(tmp_path, y).validation is None
    assert len(prepare(tmp_path, y, validation=0.5).validation.y) == pytest.approx(
        len(y) / 2, abs=1
    )


@given(st.integers(0, 1000), st.integers(10, 60))
def test_groups_and_copies_stay_on_one_side(tmp_path_factory, seed, count):
    rng = np.random.default_rng(seed)
    y, groups, pictures = rng.integers(-1, 3, 120), rng.integers(0, count, 120), np.arange(120)
    pictures[:3] = pictures[-3:]
    data = prepare(tmp_path_factory.mktemp("a"), y, list(groups), pictures, validation=0.3)
    train, held = ([int(name[6:-1]) for name in s.files] for s in (data.train, data.validation))
    assert sorted(train + held) == list(range(120))
    assert not set(groups[train]) & set(groups[held])
    assert not set(pictures[train]) & set(pictures[held])
    assert set(y[train]) >= {0, 1, 2}


def test_a_chain_of_copies_costs_about_as_much_for_each_image_as_it_grows(tmp_path):
    def database_steps(count):
        """Each group shares a picture with the next, so all the images are one unit."""
        np.savez(tmp_path / "a.npz", x=np.zeros((count, 1, 1)), y=np.arange(count) % 2)
        catalogue, steps = Catalogue(tmp_path / "a.npz", None, Columns()), []
        catalogue.db.execute("UPDATE images SET grp = id / 2, digest = (id + 1) / 2")
        catalogue.db.set_progress_handler(lambda: steps.append(1), 1000)
        splitting.form_units(catalogue)
        splitting.hold_out(catalogue, 0.2, 0)
        assert catalogue.one("SELECT count(DISTINCT unit) FROM images") == 1
        return len(steps)

    assert database_steps(2000) < 5 * database_steps(500)
