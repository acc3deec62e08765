import csv
import io
import json

import openpyxl
import pytest
from helpers import shapes, write_images
from hypothesis import given
from hypothesis import strategies as st

from dgdn_runtime import InputError
from keras_dgdn.data import catalogue as cataloguing
from keras_dgdn.data import classes, grids, spreadsheet
from keras_dgdn.data.tables import Columns

LABELS = {
    "img/café 1.png": "Müller, A",
    "img/000.png": "NA",
    "img/001.png": "007",
    "img/002.png": "None",
    "img/003.png": None,
    "img/=4.png": "1",
    "img/005.png": None,
}
ROWS = [[file, label or ""] for file, label in list(LABELS.items())[:-1]]


@pytest.fixture
def root(tmp_path):
    paths = write_images(tmp_path / "all" / "img", shapes(7)[0])
    paths[4].rename(paths[4].with_name("=4.png"))
    paths[6].rename(paths[6].with_name("cafe\u0301 1.png"))  # As macOS spells it.
    return tmp_path / "all"


def text(rows=ROWS, header=("file", "label"), **dialect):
    csv.writer(file := io.StringIO(), **dialect).writerows([header, *rows])
    return file.getvalue()


def read(root, content=None, name="labels.csv", **columns):
    table = None if content is None else root.parent / name
    if table:
        table.write_bytes(content if isinstance(content, bytes) else content.encode())
    return cataloguing.Catalogue(root, table, Columns(**columns))


def labels(catalogue):
    names = [*catalogue.class_names, None]
    return {name: names[n] for name, n in catalogue.db.execute("SELECT name, class FROM images")}


def renamed(change):
    return text([[change(file), label] for file, label in ROWS])


FORMS = {
    "clean": text(lineterminator="\n"),
    "BOM": text().encode("utf-8-sig"),
    "UTF-16 with tabs": text(delimiter="\t").encode("utf-16"),
    "Windows with semicolons": text(delimiter=";").encode("cp1252"),
    "old Mac": text(lineterminator="\r"),
    "a title": "sep=;\nMy labels, by file;;\n\n" + text(delimiter=";"),
    "blank rows": text([[], ["", ""], *ROWS, [" "]]),
    "other columns": text(
        [[i, b, "x", a] for i, (a, b) in enumerate(ROWS)], ["id", "CLASS", "", "File Name "]
    ),
    "no header": text(ROWS[1:], ROWS[0]),
    "unknown headers": text(header=("Bild", "Art"), delimiter=";"),
    "another order": text(ROWS[::-1]),
    "joined tables": text() + text(),
    "backslashes": renamed(lambda file: "C:\\Users\\data\\" + file.replace("/", "\\")),
    "a leading folder": renamed(lambda file: "./old/" + file[4:]),
    "no folder or extension": renamed(lambda file: file[4:-4]),
    "upper case": renamed(str.upper),
    "escaped": renamed(lambda file: spreadsheet.escape(file[4:])),
    "Label Studio": text(
        [
            [1, b, 9, "/data/upload/3/0a1b2c3d-" + a[4:].replace(" ", "_").replace("=", "")]
            for a, b in ROWS
        ],
        ["annotation_id", "choice", "id", "image"],
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_a_table_gives_the_same_labels(root, form):
    catalogue = read(root, FORMS[form])
    assert labels(catalogue) == LABELS
    assert catalogue.problems.lines() == []


def test_a_workbook_is_read_as_it_is_shown(root):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet()
    for row in [["Labels"], [], ["Path", "Category"], *ROWS]:
        sheet.append(row)
    sheet["B6"], sheet["B6"].number_format, sheet["B9"] = 7, "000", 1.0
    book.save(file := io.BytesIO())
    assert labels(read(root, file.getvalue(), "labels.xlsx")) == LABELS


def test_label_studio_s_predictions_are_not_labels(root):
    def chose(label, **more):
        return {"result": [{"type": "choices", "value": {"choices": [label]}}], **more}

    tasks = [
        {
            "id": 1,
            "data": {"image": "/data/local-files/?d=" + file.replace(" ", "%20")},
            "annotations": [chose("skipped", was_cancelled=True)] + [chose(label)] * bool(label),
            "predictions": [chose("guess")],
        }
        for file, label in ROWS
    ]
    assert labels(read(root, json.dumps(tasks), "export.json")) == LABELS
    tasks[1]["annotations"].append(chose("other"))
    with pytest.raises(InputError, match=r"Found two: 'NA' in .*row 2, and 'other'"):
        read(root, json.dumps(tasks), "export.json")


def test_hugging_face_metadata_is_found(root):
    lines = [
        json.dumps({"file_name": a[4:], "label": 1 if b == "1" else b or None}) for a, b in ROWS
    ]
    (root / "img" / "metadata.jsonl").write_text("\n".join(lines) + "\n")
    (root / "metadata.csv").write_text("file_name,text\nimg/000.png,a caption\n")
    catalogue = read(root)
    assert labels(catalogue) == LABELS
    assert [line[:8] for line in catalogue.notes.lines()][:2] == ["Not used", "The labe"]


def test_flags_name_other_columns(root):
    content = text([[*row, "x"] for row in ROWS], ["Bild", "Art", "label"])
    assert labels(read(root, content, file="bild", label="Art")) == LABELS


def test_full_width_letters_merge_and_punctuation_is_pointed_out(root):
    catalogue = read(root, text([["000", "cat"], ["001", "ｃａｔ"], ["002", "cat."]]))
    assert catalogue.class_names == ["cat", "cat."]
    assert catalogue.notes.lines()[-1] == "['cat', 'cat.'] look alike, but are separate classes."


def test_spellings_merge_and_rows_without_an_image_are_named(root):
    rows = [["000", "Cat"], ["001", "cat "], ["002", "cat"], ["gone.png", "dog"], ["", "dog"]]
    catalogue = read(root, text(rows))
    assert catalogue.class_names == ["cat"]
    assert catalogue.notes.lines() == ["['Cat', 'cat'] are one class, 'cat'."]
    assert catalogue.problems.counts == {"rows with no image": 2}
    assert "'gone.png' in" in catalogue.problems.lines()[0]
    assert "labels.csv, row 5" in catalogue.problems.lines()[0]


def test_a_name_that_several_folders_have(root):
    write_images(root / "more", shapes(1)[0])
    with pytest.raises(InputError, match=r"row 2 .* matches: img/000.png and more/000.png"):
        read(root, text([["000.png", "a"]]))
    catalogue = read(root, text([["x/more/000", "a"], ["more/001.png", "b"]]))
    assert {k: v for k, v in labels(catalogue).items() if v} == {"more/000.png": "a"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "Expected a header row"),
        ("000.png,cat,3\n", r"Found: \['000.png', 'cat', '3'\].*--file-column"),
        ("file,label\n000,cat\n000.png,dog\n", "one label for the image img/000.png.*row 2.*row 3"),
        ("file,label,label\n000,a,b\n", "one column 'label'"),
        ("file,label\n000,cat, big\n", "Expected 2 cells in .*row 2. Found 3"),
        ('file,label\n000,"cat\n001,dog\n', "row 2. Is a quote left open"),
        ("file,label\nx.png,cat\n", "rows that name images, such as 'img/000.png'"),
        ('file,label\n000,"{""choices"":[""a"",""b""]}"\n', "Expected one label for '000'"),
        ("file,label,group\n000,a,1\n000,a,2\n", "Expected one group"),
    ],
)
def test_a_table_that_cannot_be_trusted_is_refused(root, content, message):
    with pytest.raises(InputError, match=message):
        read(root, content)


def test_other_files_and_the_limits(root, monkeypatch):
    for name, message in (("a.xlsx", "an Excel workbook"), ("a.json", "JSON objects")):
        with pytest.raises(InputError, match=message):
            read(root, "[1, 2", name)
    with pytest.raises(InputError, match="Expected a column 'ward'"):
        read(root, text(), group="ward")
    monkeypatch.setattr(classes, "MAX_CLASSES", 4)
    with pytest.raises(InputError, match="at most 4 classes"):
        read(root, text())
    with (root.parent / "huge.csv").open("wb") as file:
        file.truncate(grids.MAX_BYTES + 1)
    with pytest.raises(InputError, match="at most 500,000,000 bytes"):
        cataloguing.Catalogue(root, root.parent / "huge.csv", Columns())


@given(st.text("'=+-@ \t\ra1", max_size=5))
def test_escaped_text_is_no_formula_and_comes_back(name):
    escaped = spreadsheet.escape(name)
    assert not escaped.lstrip(" ").startswith(tuple("=+-@"))
    assert spreadsheet.unescape(escaped) == name
