"""Labels, classes, their keys and undoing, with restarts in between."""

import pytest
from labelling.desk import Sheet

from dgdn_runtime import InputError
from keras_dgdn.labelling import steps


def test_a_class_keeps_its_key(start):
    desk = start()
    for number, name in enumerate(["rust", "dent", "crack", "oil"]):
        desk.give(f"{number:03}.png", name)
    keys = {"rust": "1", "dent": "2", "crack": "3", "oil": "4"}
    desk.do(steps.rename, "dent", "bump")
    assert start().ledger.keys == {"rust": "1", "bump": "2", "crack": "3", "oil": "4"}
    start().undo()
    assert desk.ledger.keys == keys
    desk.do(steps.rename, "rust", "OIL")
    desk.give("010.png", "new")
    assert start().ledger.keys == {"dent": "2", "crack": "3", "oil": "4", "new": "5"}
    desk.undo()
    desk.undo()
    assert (desk.ledger.keys, desk.ledger.classes()) == (keys, dict.fromkeys(keys, 1))


def test_a_refused_undo_stays_the_next_one(start, table):
    (desk := start()).give("000.png", "a")
    desk.give("001.png", "a")
    Sheet(table).type("001.png", "b").save()
    for _ in range(2):
        with pytest.raises(InputError, match=r"Labeled 001\.png as a"):
            desk.undo()
    desk.undo(pass_over=True)
    assert desk.labels() == {"000.png": "a", "001.png": "b"}
    desk.undo()
    assert desk.labels() == {"001.png": "b"}


def test_undoing_a_rename_spares_what_was_changed_since(start, table):
    (desk := start()).give("000.png", "a")
    desk.give("001.png", "a")
    desk.do(steps.rename, "a", "b")
    Sheet(table).type("001.png", "c").type("002.png", "b").save()
    assert "but for 001.png" in desk.undo().did
    assert (list(desk.labels().values()), desk.ledger.keys["a"]) == (list("acb"), "1")


def test_several_labels_are_merged_and_removed(start, table):
    table.write_text("file,label\n000.png,a;b\n001.png,b;c (unknown)\n002.png,c\n")
    desk = start(multi_label=True)
    desk.give("001.png", "a", "b")
    desk.do(steps.rename, "b", "A")
    assert list(desk.labels().values()) == ["a", "a;c (unknown)", "c"]
    desk.do(steps.rename, "c", "x, y")
    assert start(multi_label=True).ledger.classes() == {"a": 2, "x, y": 1}
    desk.do(steps.remove_class, "x, y")
    assert desk.labels() == {"000.png": "a", "001.png": "a"}


def test_an_answer_to_an_outdated_screen_is_refused(start):
    one, other = start(), start()
    one.give("000.png", "a")
    with pytest.raises(InputError, match="meanwhile labeled 'a'"):
        other.give("000.png", "b", was="")
    one.do(steps.rename, "a", "c")
    with pytest.raises(InputError, match="no class 'a' any more"):
        other.do(steps.give, [steps.GivenLabel("001.png", "", ["a"])], ())
    assert other.ledger.classes() == {"c": 1}
