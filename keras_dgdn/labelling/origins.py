"""Labels that the page reads and cannot write: those of a workbook or an export, or of folders."""

import dataclasses
from pathlib import Path

from dgdn_runtime import InputError
from keras_dgdn.data import label_rows, label_table, names
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.findings import Findings
from keras_dgdn.data.label_table import Entry
from keras_dgdn.data.source import Source, as_path


def _has_content(path: Path) -> bool:
    return path.exists() and bool(path.stat().st_size)


def with_table(source: Source, table: Path | None) -> Source:
    """The same images with another table or none, to which the names of columns do not apply."""
    group = "" if source.columns.group == "" else None
    columns = source.columns._replace(file=None, label=None, group=group, encoding=None)
    return dataclasses.replace(source, labels=table, columns=columns)


def writable(source: Source) -> Source:
    """The source with a table that can be changed: its own, or else one beside that."""
    path = as_path(source.labels, "labels")
    if not _has_content(path):
        if path.suffix.lower() not in (".csv", ".txt"):
            raise InputError(f"Expected a name that ends in .csv for a new table. Found: {path}.")
    elif not label_table.form_of(path, source.columns).writable:
        return with_table(source, path.with_name(f"{path.stem}-labels.csv"))
    return source


def lacks_labels(source: Source) -> bool:
    """Whether the table is there, and has no column that is named for labels."""
    path = as_path(source.labels, "labels")
    return _has_content(path) and not label_table.form_of(path, source.columns).has_labels


def readable(source: Source) -> Source:
    """The source without its table, if that has no rows or no column of labels yet."""
    path = as_path(source.labels, "labels")
    rows = label_rows.read_rows(path, source.columns, Findings(), Findings())
    usable = _has_content(path) and not lacks_labels(source) and next(rows, None)
    return source if usable else with_table(source, None)


def of_table(
    source: Source, content: bytes, catalogue: Catalogue
) -> tuple[dict[str, Entry], dict[str, dict[str, str]]]:
    """Each image's entry in a table of any form, and its group and split."""
    with label_table.snapshot(as_path(source.labels, "labels"), content) as twin:
        if not label_table.form_of(twin, source.columns).has_labels:
            return {}, {}
        rows = label_table.rows_by_image(twin, catalogue, source.columns)
    several = source.columns.multi_label
    entries = {name: label_table.entry_of(own, several) for name, own in rows.items()}
    others = {
        name: {
            role: text for row in own for role in ("group", "split") if (text := getattr(row, role))
        }
        for name, own in rows.items()
    }
    return entries, others


def of_folders(source: Source) -> dict[str, Entry]:
    """The labels that `dgdn train` finds without a table."""
    catalogue = with_table(source, None).catalogue()
    labels = dict(catalogue.db.execute("SELECT name, label FROM images ORDER BY name"))
    first, *others = set(labels.values())
    if not others and names.key(first or "") not in names.NORMAL:
        return {}  # One folder that holds all the images is no class.
    return {name: Entry(label) for name, label in labels.items() if label}
