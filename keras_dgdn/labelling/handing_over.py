"""The command that trains a model on the page's labels."""

import itertools
import os

from keras_dgdn.data.source import AnyPath, Source, as_path
from keras_dgdn.report.commands import command_line


def _word(path: AnyPath) -> str:
    """A path as a word that no shell expands, and that is not taken for a flag."""
    text = os.fspath(as_path(path, "path"))
    return os.path.join(os.curdir, text) if text.startswith("-") else text


def training_command(source: Source, backbone: object, size: int | None) -> str:
    """The command spares the runs that exist, and can itself be repeated after more labels."""
    columns = source.columns
    words = ["dgdn", "train", _word(source.images)]
    for flag, path in (("--labels", source.labels), ("--masks", source.masks)):
        words += [flag, _word(path)] if path else []
    flags = {f"{role}-column": getattr(columns, role) for role in ("file", "label", "group")}
    flags |= {"encoding": columns.encoding, "size": size}
    flags["backbone"] = backbone if isinstance(backbone, str | os.PathLike) else None
    patterns = [source.exclude] if isinstance(source.exclude, str) else source.exclude or []
    for flag, value in [*flags.items(), *(("exclude", each) for each in patterns)]:
        # Windows PowerShell drops an empty word, so an empty value is joined to its flag.
        words += {None: [], "": [f"--{flag}="]}.get(value, [f"--{flag}", str(value)])
    folders = itertools.chain(["run"], (f"run-{number}" for number in itertools.count(2)))
    out = next(folder for folder in folders if not os.path.lexists(folder))
    words += ["--multi-label"] * columns.multi_label
    return command_line([*words, "--out", out, "--overwrite"])
