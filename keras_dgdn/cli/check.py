"""`dgdn check`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from dgdn_runtime import InputError
from keras_dgdn.cli import console, flags
from keras_dgdn.progress.display import Display
from keras_dgdn.runs import checking

_EXAMPLES = 5


def _show(found: dict[str, Any]) -> None:
    word = "captioned" if found["captions"] else "labeled"

    def listed(counts: dict[str, int]) -> str:
        return ", ".join(f"{name} ({count:,})" for name, count in counts.items())

    def sides(counts: dict[str, int]) -> str:
        return f"{counts['labeled']:,} {word}, {counts['unlabeled']:,} un{word}"

    for line in found["notes"] + found["problems"]:
        console.show(line)
    print(end="\n" * bool(found["notes"] + found["problems"]))
    print(
        "{files:,} files: {images:,} images, {unreadable:,} unreadable, {ignored:,} ignored".format(
            **found
        )
    )
    print(f"{found['images']:,} images: {sides(found)}")
    if found["captions"]:
        print(f"{found['captions']:,} captions")
    for name, count in found["classes"].items():
        console.show(f"{count:9,}  {name}")
    for name, counts in found["splits"].items():
        print(f"Split {name}:", sides(counts))
    print("Sizes:", listed(found["sizes"]))
    print("Depths:", listed(found["depths"]))
    shape = "×".join(map(str, found["image_shape"]))
    print(f"With the same --backbone, --minutes and --size as here, training will use {shape}.")
    print(
        "Rows with no image: {rows_without_image:,}; duplicates: {duplicates:,}; "
        "leaks between splits: {leaks:,}".format(**found)
    )


@flags.of(checking.check, overwrite="Replace the file at --table.")
def check(
    images: flags.Folders,
    labels: flags.Tables = None,
    as_json: flags.Json = False,
    table: Annotated[
        Path | None,
        typer.Option(metavar="OUT.csv", help="Write what was understood, as a table for --labels."),
    ] = None,
    **keywords: Any,
) -> None:
    """Say what training would find: classes, captions, sizes, bad files, duplicates and leakage."""
    keywords |= {} if as_json else {"examples": _EXAMPLES}
    with Display() as display:
        found = checking.check(images, labels, table=table, progress=display, **keywords)
    if as_json:
        print(json.dumps(found))
    else:
        _show(found)
    if found["refusal"]:
        raise InputError(found["refusal"])
