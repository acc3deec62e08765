"""Training again with a second folder, of the images that a model got wrong."""

import numpy as np
import pytest
from helpers import faint, marked, write_images

import keras_dgdn as dgdn
from dgdn_runtime import InputError
from keras_dgdn.learning import guarding

GOOD = marked(200)[0][::2]
NEW, TRUTH = faint(400, 1)


def test_a_few_misses_lose_no_defect_that_the_good_images_found(train, tmp_path):
    write_images(tmp_path / "good", GOOD)
    alone, defects = train("good"), faint(400, 2)[0][1::2]
    missed = defects[[not each.novel for each in alone.predict(defects)]]
    write_images(tmp_path / "last week" / "defect", missed[:12])
    before = np.array([each.novel for each in alone.predict(NEW)])
    found = train("good", "last week").predict(NEW)
    after = np.array([each.label == "defect" for each in found])
    assert len(missed) >= 12
    assert after[before].mean() > 0.98
    assert np.mean(after != TRUTH) <= np.mean(before != TRUTH) + 0.02
    assert {region.label for each in found for region in each.regions} == {"defect"}


def test_false_alarms_in_a_second_folder_are_passed_afterwards(train, tmp_path):
    stamped = marked(80, seed=2)[0][::2]
    stamped[:, 4:8, 4:8] = 60
    write_images(tmp_path / "a" / "good", GOOD)
    write_images(tmp_path / "b" / "good", stamped[:20])
    before, after = train("a"), train("a", "b")
    assert all(each.novel for each in before.predict(stamped))
    assert not any(each.novel for each in after.predict(stamped[:20]))
    assert np.mean([each.novel for each in after.predict(stamped[20:])]) < 0.3
    assert all(each.novel for each in after.predict(marked(40, seed=3)[0][1::2]))
    assert not any(name.startswith("b/") for name in after.metrics["strays"])


@pytest.fixture
def weeks(tmp_path):
    """Three folders whose files have the same names. The first and the last have a table."""
    x = marked(36)[0]
    for number, label in enumerate(["dent", "", "crack"]):
        write_images(tmp_path / f"week{number}" / "images", x[12 * number :][:12])
        rows = "".join(f"{n:03}.png,{label if n % 2 else 'good'}\n" for n in range(8))
        (tmp_path / f"week{number}" / "labels.csv").write_text(f"file,label\n{rows}")
    return [tmp_path / f"week{number}" / "images" for number in range(3)]


@pytest.mark.parametrize("order", [(0, 2), (2, 0), (0, None, 2)])
def test_each_table_goes_with_its_folder(weeks, order):
    tables = [None if n is None else weeks[n].parent / "labels.csv" for n in order]
    train = (data := dgdn.read_images(weeks, tables, validation=0, backbone="none")).train
    names = [*data.class_names, ""]
    found = {image.tobytes(): names[y] for image, y in zip(train.x[:], train.y, strict=True)}
    x = marked(36)[0]
    assert [found[x[row].tobytes()] for row in (0, 1, 13, 25)] == ["good", "dent", "", "crack"]
    assert len(set(train.files)) == 36


def test_folders_that_overlap_are_refused(weeks):
    with pytest.raises(InputError, match="Expected separate folders"):
        dgdn.check([weeks[0], weeks[0].parent])


def test_rare_defects_count_more_only_while_that_pays():
    faulty = np.arange(24) < 4
    defect = np.r_[[0.4] * 4, [0.15] * 10, [0.01] * 10]
    held = np.column_stack([defect, 1 - defect]), faulty
    assert guarding.affordable((9.0, 1.0), *held, errors=10, good=1) == (9.0, 1.0)
    # Nine times the weight would reject ten good parts to find four defects.
    assert guarding.affordable((9.0, 1.0), *held, errors=4, good=1) == (9**0.75, 1.0)
    assert guarding.affordable((1.2, 1.0), *held, errors=3, good=1) == ()
