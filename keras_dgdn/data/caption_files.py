"""The forms that captions come in, each read as rows of an image's name and one caption."""

import itertools
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dgdn_runtime import InputError, files
from keras_dgdn.checks import refuse_idle
from keras_dgdn.data import grids, tables
from keras_dgdn.data.findings import Findings
from keras_dgdn.data.spreadsheet import unescape
from keras_dgdn.data.tables import Columns, Row

_NUMBERED = re.compile(r"\s*(.+?)#\d+(?:\t(.*)|\s*)")
_STARTS_A_ROW = re.compile(r"[\r\n][^\r\n]*\.(jpe?g|png|webp|bmp|gif|tiff?)\s*[,;\t|]", re.I)
_FLICKR_LISTS = {"train": "trainimages.txt", "val": "devimages.txt", "test": "testimages.txt"}


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, with their numbers."""
    return (each for each in enumerate(re.split(r"\r*\n|\r", text), start=1) if each[1].strip())


def _flickr8k(path: Path, text: str, notes: Findings) -> Iterator[Row]:
    """`name#0<TAB>text`. Flickr8k's lists of the splits count if they lie beside the file."""
    splits: dict[str, str] = {}
    for split, ending in _FLICKR_LISTS.items():
        for listed in (p for p in path.parent.iterdir() if p.name.lower().endswith(ending)):
            if not files.is_junk(listed.name):
                splits |= {name.strip(): split for _, name in _lines(grids.text_of(listed))}
                notes.add("splits", f"The {split} split comes from {listed}.")
    unlisted = set()
    for number, line in _lines(text):
        if not (match := _NUMBERED.fullmatch(line)):
            notes.add("lines without a caption", f"Not used: {path}, row {number}: {line[:60]!r}.")
            continue
        if splits and match[1] not in splits:
            unlisted.add(match[1])
        yield Row(f"{path}, row {number}", match[1], match[2] or "", "", splits.get(match[1], ""))
    if unlisted:
        notes.add("splits", f"Names that no split's list has count as training: {len(unlisted):,}.")


def _coco(path: Path, content: dict[str, Any]) -> Iterator[Row]:
    names = {image["id"]: image["file_name"] for image in content["images"]}
    for number, note in enumerate(content["annotations"], start=1):
        name = names.get(note["image_id"], f"image_id {note['image_id']}")
        yield Row(f"{path}, annotation {number}", name, note["caption"] or "", "", "")


def _karpathy(path: Path, content: dict[str, Any]) -> Iterator[Row]:
    for number, image in enumerate(content["images"], start=1):
        name = "/".join(filter(None, [image.get("filepath"), image["filename"]]))
        texts = [s["raw"] if "raw" in s else " ".join(s["tokens"]) for s in image["sentences"]]
        for text in texts or [None]:
            yield Row(f"{path}, image {number}", name, text, "", image.get("split") or "")


def _json_rows(path: Path, content: dict[str, Any]) -> Iterator[Row]:
    try:
        for row in (_coco if "annotations" in content else _karpathy)(path, content):
            if not all(isinstance(cell, str | None) for cell in row):
                raise InputError(f"Expected text for the name and the caption in {row.where}.")
            yield row
    except (KeyError, TypeError, AttributeError) as error:
        found = f"an entry without {error}" if isinstance(error, KeyError) else "another layout"
        raise InputError(
            f"Expected captions in COCO's or Karpathy's JSON in {path}. Found {found}."
        ) from None


def _as_json(text: str, kind: type) -> Any:
    try:
        content = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return content if isinstance(content, kind) else None


def _mend(cells: list[str], header: list[str], last: int, delimiter: str, where: str) -> list[str]:
    """A row with as many cells as the header. `last` is the caption's column."""
    if not delimiter:
        return cells + [""] * (len(header) - len(cells))
    while len(cells) > len(header) and not cells[-1].strip():
        cells.pop()
    if len(cells) > len(header):  # Kaggle's file has no quotes around captions with commas.
        if last != len(header) - 1:
            raise tables.too_many_cells(where, len(header), len(cells))
        return [*cells[:last], delimiter.join(cells[last:])]
    numbered = len(cells) == last == len(header) - 1 and "number" in header[last - 1].lower()
    if numbered and (match := re.fullmatch(r"\s*(\d+)\s+(.*)", cells[-1])):  # As in Flickr30k.
        return [*cells[:-1], *match.groups()]
    return cells + [""] * (len(header) - len(cells))


def _table(path: Path, columns: Columns, notes: Findings) -> Iterator[Row]:
    table = tables.find_header(path, columns, "caption", Findings())
    (header, grid, delimiter), chosen = table[:3], tables.choose(path, table, columns, notes)
    folder = tables.folder_column(table, chosen)
    # caption_0, caption_1 and so on are each a caption.
    series = [i for i, cell in enumerate(header) if tables.NUMBERED_CAPTION.fullmatch(cell)]
    wanted = series if chosen["caption"] in series and not columns.caption else [chosen["caption"]]
    for number, cells in grid:
        if cells == header or not any(cell.strip() for cell in cells):
            continue
        where = f"{path}, row {number}"
        cells = _mend(cells, header, wanted[-1], delimiter, where)
        if delimiter and any(map(_STARTS_A_ROW.search, cells)):
            raise InputError(f"Expected one image in {where}. Is a quote left open?")
        file, group, split = (
            tables.unquote(cells[chosen[role]]) if role in chosen else ""
            for role in ("file", "group", "split")
        )
        file = file if folder is None else tables.in_folder(file, tables.unquote(cells[folder]))
        texts: list[Any] = []
        for cell in [cells[i].strip() for i in wanted if cells[i].strip()] or [""]:
            listed = _as_json(cell, list)
            is_list = listed is not None and all(isinstance(each, str) for each in listed)
            texts += listed if is_list else [unescape(cell)]
        for text in texts or [None]:
            yield Row(where, file, text, group, split)


def _refuse_headers(path: Path, columns: Columns) -> None:
    for role in ("file", "group", "caption"):
        where = f"for the captions in {path}, which are not a table with a header"
        refuse_idle(getattr(columns, role), f"--{role}-column", where)


def _rows_of(path: Path, columns: Columns, notes: Findings) -> Iterator[Row]:
    grids.check_file(path)
    if path.suffix.lower() not in grids.WORKBOOKS:
        text = grids.text_of(path, columns.encoding, notes)
        content = _as_json(text, dict)
        if content and isinstance(content.get("images"), list):
            _refuse_headers(path, columns)
            return _json_rows(path, content)
        first = (line for _, line in itertools.islice(_lines(text[:100_000]), tables.TITLE_ROWS))
        if any("\t" in line and _NUMBERED.fullmatch(line) for line in first):
            _refuse_headers(path, columns)
            return _flickr8k(path, text, notes)
    return _table(path, columns, notes)


def _beside(
    folder: Path, texts: list[Path], encoding: str | None, notes: Findings
) -> Iterator[Row]:
    """A `.txt` file for each image, with a caption on each line."""
    for path in texts:
        grids.check_file(path)
        name = os.fsencode(path.relative_to(folder).as_posix()[:-4]).decode(errors="replace")
        for number, line in list(_lines(grids.text_of(path, encoding, notes))) or [(1, "")]:
            yield Row(f"{path}, row {number}", name, line, "", "")


def _search(folder: Path, columns: Columns) -> tuple[list[Path], list[Path]]:
    """A folder's Hugging Face metadata files that hold captions, and its `.txt` files."""
    metadata, texts = [], []
    for path in map(Path, files.walk(str(folder))):
        if path.suffix.lower() == ".txt":
            texts.append(path)
        elif path.name.lower() in tables.METADATA:
            try:
                tables.find_header(path, columns, "caption", Findings())
            except tables.NoHeaderError:
                continue
            metadata.append(path)
    return metadata, texts


def holds_captions(folder: Path, columns: Columns, images: Iterator[bytes]) -> bool:
    """Whether a folder has captions in its metadata, or beside one of `images`, its paths."""
    metadata, texts = _search(folder, columns)
    stems = {os.fsencode(os.path.abspath(path))[:-4] for path in texts}
    return bool(metadata) or any({path, os.path.splitext(path)[0]} & stems for path in images)


def read(path: Path, columns: Columns, notes: Findings) -> list[tuple[str, Iterator[Row]]]:
    """The tables of a file or a folder, each with the folder that its names start in."""
    if not path.is_dir():
        return [("", _rows_of(path, columns, notes))]
    metadata, texts = _search(path, columns)
    if not (metadata or texts):
        raise InputError(
            f"Expected captions for the images: a file given with --captions, or in {path} a .txt "
            "file beside each image or a metadata.csv. Found none."
        )
    if not metadata:
        _refuse_headers(path, columns)
    for source in list(map(str, metadata)) or [f"the .txt files in {path}"]:
        notes.add("tables", f"The captions come from {source}.")
    found = [(p.parent.relative_to(path).as_posix(), _rows_of(p, columns, notes)) for p in metadata]
    return found or [("", _beside(path, texts, columns.encoding, notes))]
