import csv
import io
import json

import numpy as np
import openpyxl
import pytest
from helpers import shapes, write_images

import keras_dgdn as dgdn
from keras_dgdn.data import photographs
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.tables import Columns

PAIRS = [("000.png", "Un café, 1,000 tasses"), ("000.png", 'A "big" box'), ("001.png", "NA; -1")]
CAPTIONS = {"000.png": [PAIRS[0][1], PAIRS[1][1]], "001.png": [PAIRS[2][1]], "002.png": []}


@pytest.fixture
def root(tmp_path):
    write_images(tmp_path / "images", shapes(3)[0])
    return tmp_path / "images"


def read(root, content=None, name="captions.txt", **columns):
    path = None if content is None else root.parent / name
    if path:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return Catalogue(root, None, Columns(**columns), path)


def found(catalogue):
    images = catalogue.db.execute("SELECT name, id FROM images")
    return {name: catalogue.captions_of(image) for name, image in images}


def lines(form, header=""):
    return header + "".join(
        form.format(name, i, text) + "\n" for i, (name, text) in enumerate(PAIRS)
    )


def table(rows, **dialect):
    csv.writer(file := io.StringIO(), **dialect).writerows(rows)
    return file.getvalue()


def workbook():
    book = openpyxl.Workbook()
    for row in [("File", "Caption"), *PAIRS]:
        book.active.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


COCO = {
    "images": [{"id": int(name[2]), "file_name": name} for name in CAPTIONS],
    "annotations": [{"image_id": int(name[2]), "caption": text} for name, text in PAIRS],
}
KARPATHY = [
    {
        "filepath": "val2014",
        "filename": name,
        "split": split,
        "sentences": [{"raw": t} for t in texts],
    }
    for (name, texts), split in zip(CAPTIONS.items(), ["restval", "val", "test"], strict=True)
]
STUDIO = [
    {
        "data": {"image": f"/data/upload/1/0a1b2c3d-{name}"},
        "annotations": [{"result": [{"value": {"text": texts}}]}],
    }
    for name, texts in CAPTIONS.items()
    if texts
]
FLICKR30K = lines("{}| {}| {}", "image_name| comment_number| comment\n")
FORMS = {
    "Flickr8k.token.txt": lines("{}#{}\t{}"),
    "windows.token": lines("{}#{}\t{}\r\n\r").encode("cp1252"),
    "kaggle.txt": lines("{0},{2}", "image,caption\n"),
    "results.csv": FLICKR30K,
    "without-a-pipe.csv": FLICKR30K.replace("| 2| ", "| 2   "),
    "quoted.csv": table([("Caption", "file"), *(pair[::-1] for pair in PAIRS)]).encode("utf-8-sig"),
    "titled.csv": table([["Export"], ("id", "text"), *PAIRS], delimiter=";").encode("utf-16"),
    "series.csv": table(
        [("file_name", "caption_0", "caption_1"), *([n, *t] for n, t in CAPTIONS.items() if t)]
    ),
    "coco.json": json.dumps(COCO, indent=1),
    "karpathy.json": json.dumps({"images": KARPATHY, "dataset": "coco"}),
    "lists.jsonl": "\n".join(json.dumps({"file_name": n, "text": t}) for n, t in CAPTIONS.items()),
    "studio.json": json.dumps(STUDIO),
    "book.xlsx": workbook(),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_captions(root, name):
    catalogue = read(root, FORMS[name], name)
    assert found(catalogue) == CAPTIONS
    assert catalogue.problems.lines() == []


def test_captions_in_the_folder_need_no_flag(root):
    (root / "000.txt").write_text("\r\n\r\n".join(CAPTIONS["000.png"]), "utf-16")
    (root / "001.png.TXT").write_text(PAIRS[2][1])
    assert found(read(root)) == CAPTIONS
    for number, split in enumerate(["train", "test"]):
        (root / split).mkdir()
        (root / f"00{number}.png").rename(root / split / "a.png")
        (root / split / "metadata.jsonl").write_text(
            json.dumps({"file_name": "a.png", "text": split})
        )
    data = Catalogue(root, None, Columns())
    assert found(data) == {"002.png": [], "train/a.png": ["train"], "test/a.png": ["test"]}
    assert data.one("SELECT split FROM images WHERE name = 'test/a.png'") == "test"


def test_class_folders_come_before_captions(root):
    for name in ("cat", "dog"):
        write_images(root / name, shapes(1)[0])[0].with_suffix(".txt").write_text(name)
    catalogue = read(root)
    assert catalogue.class_names == ["cat", "dog"]
    assert "pass --captions" in catalogue.notes.lines()[0]
    assert found(Catalogue(root, None, Columns(), root))["dog/000.png"] == ["dog"]


def test_splits_come_with_karpathy_s_file_and_flickr8k_s_lists(root):
    (root.parent / "Flickr_8k.devImages.txt").write_text("001.png\n")
    for name in ("karpathy.json", "Flickr8k.token.txt"):
        catalogue = read(root, FORMS[name], name)
        splits = dict(catalogue.db.execute("SELECT name, split FROM images"))
        assert (splits["000.png"], splits["001.png"]) == ("train", "val")


def test_bad_rows_are_named(root):
    rows = ["gone.png#0\ta dog", "002.png#0\t ", "002.png#1\t" + "word " * 101]
    catalogue = read(root, FORMS["Flickr8k.token.txt"] + "\n".join(rows))
    assert found(catalogue) == CAPTIONS
    missing, empty, long = catalogue.problems.lines()
    assert missing.startswith("No image matches 'gone.png' in ")
    assert "'002.png'" in empty
    assert empty.endswith("captions.txt, row 5, which is empty.")
    assert long.endswith("row 6, which has 101 words, and the limit is 100.")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", 'image,caption\n000.png,"open\n001.png,b', "row 2. Is a quote left open"),
        ("a.csv", "caption,image\na, b,000.png", "Expected 2 cells in .* row 2"),
        ("a.csv", "image,words\n000.png,a", "--caption-column"),
        ("a.json", '{"images": [], "annotations": [{"image_id": 1}]}', "without 'caption'"),
        ("a.json", '{"images": [{"filename": "a", "sentences": [{"raw": 1}]}]}', "Expected text"),
        ("a.json", '{"images": [', "Expected a list of JSON objects"),
    ],
)
def test_what_is_ambiguous_is_an_error(root, name, content, message):
    with pytest.raises(ValueError, match=message):
        read(root, content, name)


def test_drawings_and_noise_are_no_photographs(tmp_path, rng):
    drawings = shapes(8)[0].repeat(4, 1).repeat(4, 2) * np.array([1, 0, 0], "uint8")
    for x in (drawings, rng.integers(0, 256, (8, 32, 32, 3), "uint8")):
        np.savez(tmp_path / "x.npz", x=x)
        assert not photographs.look_like_photographs(dgdn.read_images(tmp_path / "x.npz"))


def test_flickr8k_as_it_was_released(shared_data, tmp_path):
    folder = shared_data / "flickr8k"
    catalogue = Catalogue(folder / "images", None, Columns(), folder / "Flickr8k.token.txt")
    counts = dict(catalogue.db.execute("SELECT split, sum(class = 0) FROM images GROUP BY 1"))
    assert counts == {"train": 6091, "val": 1000, "test": 1000}
    assert catalogue.one("SELECT count(*) FROM captions") == 5 * 8091
    problems = catalogue.problems.lines()
    assert ["2258277193_586949ec62.jpg.1" in line for line in problems] == [True] * 5
    for path in sorted((folder / "images").iterdir())[:10]:
        (tmp_path / path.name).write_bytes(path.read_bytes())
    assert photographs.look_like_photographs(dgdn.read_images(tmp_path))
