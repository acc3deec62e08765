"""What becomes of the labels when another program saves the table."""

import time
from pathlib import Path

import pytest
from labelling.desk import Sheet, write_folder

from dgdn_runtime import InputError
from keras_dgdn.labelling import book, steps

NAMES = [f"{number:03}.png" for number in range(40)]
OWN = "file,label,note\n" + "".join(f"{name},old,n{name}\n" for name in NAMES[:30])


def test_a_spreadsheet_that_was_open_all_along_loses_nothing(start, table):
    table.write_text("file,label\n000.png,a\n001.png,a\n")
    desk, sheet = start(), Sheet(table)
    for name in NAMES[1:31]:
        desk.give(name, "b", accepted=name != "001.png")
    for edit in "cda":  # It is saved three times, and the page is started again in between.
        sheet.type("000.png", edit).save()
        desk = start()
        expected = {"000.png": edit} | dict.fromkeys(NAMES[1:31], "b")
        assert (desk.labels(), Sheet(table).column(), desk.conflicts()) == (expected, expected, {})
        assert Sheet(table).column("picked") == dict.fromkeys(NAMES[2:31], "guess")
        assert "30 images" in desk.book.news[0]


@pytest.mark.parametrize("typed", ["old", "other", ""])
def test_a_row_that_was_changed_outside_wins(start, table, typed):
    table.write_text(OWN)
    (desk := start()).give("000.png", "new")
    desk.give("035.png", "new")
    Sheet(table).type("000.png", typed).save()
    desk.give("036.png", "new")
    assert (Sheet(table).column().get("000.png", ""), desk.conflicts()) == (typed, {})


def test_a_row_that_was_deleted_on_purpose_stays_so(start, table):
    desk = start()
    for name in NAMES[:6]:
        desk.give(name, "a")
    del (sheet := Sheet(table)).rows["002.png"]
    sheet.save()
    assert "002.png" not in desk.labels() | Sheet(table).rows


def test_a_row_that_both_changed_is_a_conflict_until_the_person_chooses(start, table):
    desk, sheet = start(), Sheet(table)
    desk.give("000.png", "page", accepted=True)
    sheet.type("000.png", "sheet").save()
    assert (desk.labels(), start().conflicts()) == ({"000.png": "sheet"}, {"000.png": ["page"]})
    assert "Two labels disagree for 1 image." in desk.book.close()
    desk.do(steps.resolve, "000.png", "sheet", "page")
    sheet.save()
    assert (desk.ledger.labels, desk.conflicts()) == ({"000.png": ("page", "guess")}, {})


@pytest.mark.parametrize("cut", [0, 8, 16, 40, 49, 51, 200, 256, len(OWN) - 24, len(OWN) - 4])
def test_a_table_that_is_half_written_is_left_alone(start, table, cut):
    table.write_text(OWN)
    desk = start()
    with table.open("w") as slow:
        slow.write(OWN[:cut])
        slow.flush()
        desk.give("035.png", "new")
        assert "1 label waits safely in t.csv.journal" in desk.book.notice()
        assert len(desk.labels()) == 31
        slow.write(OWN[cut:])
    assert desk.labels() == dict.fromkeys(NAMES[:30], "old") | {"035.png": "new"}
    assert (Sheet(table).column(), desk.book.notice()) == (desk.labels(), "")
    assert len(Sheet(table).column("note")) == 30


def test_a_last_row_without_a_line_break_counts_after_a_while(start, table, monkeypatch):
    monkeypatch.setattr(book, "_UNENDED_SECONDS", 0.5)
    (desk := start()).give("000.png", "a")
    with table.open("a") as file:
        file.write("001.png,do")
    assert (desk.labels(), desk.book.is_cut) == ({"000.png": "a"}, True)
    time.sleep(0.5)
    assert (desk.labels()["001.png"], desk.book.is_cut) == ("do", False)


def test_a_file_counts_only_once_it_has_come_to_rest(start, table):
    desk = start(patience=0.3)
    desk.give("000.png", "a")
    table.write_text(text := "file,label,picked\n000.png,b,\n")
    desk.give("001.png", "a")
    assert (table.read_text(), desk.labels()["000.png"]) == (text, "a")
    time.sleep(0.3)
    assert desk.labels() == Sheet(table).column() == {"000.png": "b", "001.png": "a"}


@pytest.mark.parametrize("put_back", [True, False])
def test_the_person_says_whether_lost_rows_were_deleted(start, table, put_back):
    table.write_text(OWN)
    (desk := start()).give("035.png", "new")
    table.write_text("".join(OWN.replace("old", "mine", 1).splitlines(True)[:11]))
    assert (len(desk.labels()), desk.book.is_cut) == (31, True)
    desk.book.settle_cut(put_back)
    sheet = Sheet(table)
    assert len(sheet.column("note")) == len(sheet.column()) - 1 == (30 if put_back else 10)
    assert (sheet.column()["000.png"], desk.book.notice()) == ("mine", "")


def test_labels_wait_in_the_journal_while_excel_locks_the_table(start, table, monkeypatch):
    (desk := start()).give("000.png", "a")
    opening = Path.open

    def as_on_windows(path, mode="r", *rest, **more):
        if path == table and mode not in ("r", "rb"):
            raise PermissionError(13, "Permission denied")
        return opening(path, mode, *rest, **more)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", as_on_windows)
        desk.give("001.png", "b")
        desk.give("002.png", "b")
        assert "open in Excel, close it there. 2 labels wait" in start().book.close()[0]
        assert len(Sheet(table).column()) == 1
    assert (start().book.close(), len(Sheet(table).column())) == ([], 3)


def test_either_file_can_be_made_again_from_the_other(start, table, tmp_path):
    (desk := start()).give("000.png", "a")
    desk.book.journal.path.unlink()
    desk.give("001.png", "b")
    table.unlink()
    write_folder(tmp_path / "other", 3)
    with pytest.raises(InputError, match="holds labels for the folder 'in'"):
        start(images="other")
    assert start().labels() == Sheet(table).column() == {"000.png": "a", "001.png": "b"}


def test_a_line_that_a_crash_cut_short_is_passed_over(start):
    (desk := start()).give("000.png", "a")
    with desk.book.journal.path.open("a") as journal:
        journal.write('{"number":9,"by":"person","labels":{"001.png":["a"')
    start().give("002.png", "a")
    assert list(start().labels()) == ["000.png", "002.png"]


def test_a_broken_table_is_never_written_over(start, table):
    (desk := start()).give("000.png", "a")
    for text in ("half saved", "file,verdict,picked\n000.png,a,model\n"):
        table.write_text(text)
        desk.give("005.png", "a")
        assert "Expected a header row with a file column" in desk.book.notice()
        assert (table.read_text(), len(desk.labels())) == (text, 2)


def test_labels_outlast_the_absence_of_their_images(start, tmp_path):
    (desk := start()).give("000.png", "a")
    desk.give("001.png", "b")
    (tmp_path / "in" / "001.png").rename(tmp_path / "away.png")
    start().give("002.png", "a")
    (tmp_path / "away.png").rename(tmp_path / "in" / "001.png")
    assert start().labels() == {"000.png": "a", "001.png": "b", "002.png": "a"}
