"""The rest of the user's table stays as it was, and `dgdn train` reads what the page shows."""

import openpyxl
import pytest
from labelling.desk import Desk, Sheet, write_folder

from dgdn_runtime import InputError
from keras_dgdn.data.images import FAIR
from keras_dgdn.labelling import steps


def trained_on(desk):
    return desk.book.source.catalogue().class_counts()


def scored(desk):
    query = f"SELECT name FROM images WHERE label NOT NULL AND {FAIR} ORDER BY name"
    catalogue = desk.book.source.catalogue()
    return [name for (name,) in catalogue.db.execute(query)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_the_table_keeps_its_form(start, table, encoding):
    top = 'My título\n\nnote;Class;File{}\n"a;\nb";maçã;in\\002{}\n x ;;gone.png{}\n'
    table.write_bytes((top.format("", "", "") + "z;;001").encode(encoding))
    desk = start()
    desk.give("001.png", "=limão", accepted=True)
    desk.give("000.png", "maçã", accepted=True)
    expected = top.format(";picked", ";", ";") + "z;'=limão;001;guess\n;{};000.png;{}\n"
    assert table.read_bytes() == expected.format("maçã", "guess").encode(encoding)
    assert trained_on(desk) == {"=limão": 1, "maçã": 2}
    desk.undo()
    assert table.read_bytes() == expected.format("", "").encode(encoding)


def test_a_name_that_the_code_page_lacks_waits_for_a_table_in_unicode(start, table):
    table.write_bytes(before := "file,label\n000.png,maçã\n".encode("cp1252"))
    (desk := start()).give("003.png", "猫")
    assert "Save the table as CSV UTF-8. 1 label waits" in desk.book.notice()
    assert table.read_bytes() == before
    table.write_text(before.decode("cp1252"), "utf-8-sig")
    assert desk.labels() == Sheet(table).column() == {"000.png": "maçã", "003.png": "猫"}


def test_plain_text_gets_the_mark_that_excel_needs_with_its_first_accent(start, table):
    table.write_text("file,label\n000.png,oil\n")
    (desk := start()).give("001.png", "oil")
    assert table.read_bytes().isascii()
    desk.give("002.png", "Öl")
    assert table.read_bytes().startswith(b"\xef\xbb\xbffile,label")


@pytest.mark.parametrize(
    "text", ["file,site\n000.png,north\n", "file\n000.png\n", "site;file;day\nnorth;000.png;3\n"]
)
def test_a_table_without_a_column_of_labels_gets_one(start, table, text):
    table.write_text(text)
    desk = start()
    assert (desk.labels(), table.read_text()) == ({}, text)
    assert "--label-column" in desk.book.news[0]
    desk.give("000.png", "a")
    desk.give("001.png", "b")
    for old, new in zip(text.splitlines(), table.read_text().splitlines(), strict=False):
        assert new.startswith(old)
    assert trained_on(start()) == {"a": 1, "b": 1}


def test_a_named_column_holds_the_labels(start, table):
    table.write_text("file,species\n000.png,cat\n")
    start(label="species").give("001.png", "dog")
    assert Sheet(table).column("species") == {"000.png": "cat", "001.png": "dog"}
    with pytest.raises(InputError, match="--label-column"):
        start()
    start("new.csv", label="verdict").give("001.png", "dog")
    assert trained_on(start("new.csv", label="verdict")) == {"dog": 1}


def test_a_user_s_own_column_named_picked_stays(start, table):
    table.write_text("file,label,picked\n000.png,,2024-05-01\n001.png,a,May\n002.png,b,guess\n")
    (desk := start()).give("000.png", "a", accepted=True)
    assert list(Sheet(table).column("picked").values()) == ["2024-05-01", "May", "guess"]
    assert scored(desk) == ["001.png"]


def test_a_table_of_the_last_release_opens_whole(start, table):
    rows = ["000.png,hairline crack,random", "001.png,crack,model", "002.png,(none),guess"]
    table.write_text(before := "\n".join(["file,label,picked", *rows, "003.png,,\n"]), "utf-8-sig")
    desk = start(multi_label=True)
    assert desk.ledger.classes() == trained_on(desk) == {"crack": 1, "hairline crack": 1}
    assert [entry.picked for entry in desk.ledger.labels.values()][:3] == [
        "random",
        "model",
        "guess",
    ]
    assert table.read_text("utf-8-sig") == before


def test_a_name_with_a_space_stays_one_class(start, table):
    table.write_text("file,label\n000.png,hairline crack\n001.png,dent\n")
    desk = start(multi_label=True)
    for name, label in [("002.png", "crack"), ("001.png", "crack"), ("003.png", "hairline crack")]:
        desk.give(name, label)
        assert "hairline" not in trained_on(desk)
    assert start(multi_label=True).labels() == desk.labels()


def test_labels_that_were_parted_by_spaces_stay_apart(start, table):
    table.write_text("file,label\n000.png,haze road\n001.png,haze\n")
    (desk := start(multi_label=True)).give("001.png", "haze", "wet road")
    assert trained_on(desk) == {"haze": 2, "road": 1, "wet road": 1}


def test_later_edits_to_a_workbook_count(start, tmp_path):
    def save(*rows):
        book = openpyxl.Workbook()
        for row in [["file", "label", "plate"], *rows]:
            book.active.append(row)
        book.save(tmp_path / "t.xlsx")
        return (tmp_path / "t.xlsx").read_bytes()

    before = save(["000", "a", "p"], ["001", "a", "p"], ["002", "a", "p"])
    desk = start("t.xlsx")
    for name in ("001.png", "002.png", "003.png"):
        desk.give(name, "b")
    assert (tmp_path / "t.xlsx").read_bytes() == before
    save(["000", "c", "q"], ["001", "a", "p"], ["002", "c", "p"])
    assert list(desk.labels().values()) == ["c", "b", "c", "b"]
    assert desk.conflicts() == {"002.png": ["b"]}
    save(["000", "", "q"], ["001", "a", "p"], ["002", "c", "p"], ["004", "d", "r"])
    assert trained_on(start("t.xlsx")) == {"b": 2, "c": 1, "d": 1}
    assert list(Sheet(tmp_path / "t-labels.csv").column("group").values()) == list("qppr")


def test_a_workbook_s_sites_are_no_labels(start, tmp_path):
    book = openpyxl.Workbook()
    for row in [["file", "site"], ["000.png", "north"]]:
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    assert start("t.xlsx").labels() == {}
    assert start("t.xlsx", label="site").labels() == {"000.png": "north"}


def test_a_copy_of_a_workbook_that_the_last_release_made_keeps_its_corrections(start, tmp_path):
    (tmp_path / "t.txt").write_text("000.png a\n001.png a\n002.png c\n")
    copy = "file,label,group,split,picked\n000.png,a,,train,\n001.png,b,,train,model\n"
    (tmp_path / "t-labels.csv").write_text(copy)
    desk = start("t.txt")
    assert (list(desk.labels().values()), desk.conflicts()) == (list("abc"), {"001.png": ["a"]})


def test_class_folders_give_the_first_labels(tmp_path):
    for folder in ("cat", "dog", "unlabeled"):
        write_folder(tmp_path / "in" / folder, 15)
    desk = Desk(tmp_path)
    assert desk.ledger.classes() == {"cat": 15, "dog": 15}
    desk.give("unlabeled/000.png", "cat")
    desk.give("dog/000.png")
    write_folder(tmp_path / "in" / "dog", 18)
    assert trained_on(Desk(tmp_path)) == {"cat": 16, "dog": 17}
    desk.do(steps.remove_class, "cat")
    write_folder(tmp_path / "in" / "cat", 18)
    assert "cat" not in Desk(tmp_path).labels().values()


def test_folders_give_no_labels_beside_a_table_s_own_or_when_there_is_only_one(tmp_path, table):
    write_folder(tmp_path / "in" / "images", 3)
    assert Desk(tmp_path, "other.csv").labels() == {}
    write_folder(tmp_path / "in" / "more", 3)
    table.write_text("file,label\nmore/000.png,more\n")
    assert Desk(tmp_path).labels() == {"more/000.png": "more"}
