"""The command's table of subcommands, and how it ends when something is wrong."""

import os
import sqlite3
import sys
import warnings
from typing import Any

import typer

from dgdn_runtime import DeviceError, InputError
from dgdn_runtime.terminal import printable
from keras_dgdn.cli import (
    check,
    console,
    demo,
    distill,
    embed,
    evaluate,
    export,
    label,
    pictures,
    predict,
    repeats,
    serve,
    suggest,
    thresholds,
    train,
    zoo,
)
from keras_dgdn.graphs import ExportError

app = typer.Typer(
    help="Train on many images with a few labels or captions, and serve the model.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    check.check,
    label.label,
    train.train,
    thresholds.thresholds,
    distill.distill,
    predict.predict,
    serve.serve,
    evaluate.evaluate,
    suggest.suggest,
    embed.embed,
    pictures.pictures,
    export.export,
):
    app.command(cls=repeats.Command)(command)
app.add_typer(zoo.zoo, name="zoo")


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    console.say(f"Warning: {message}")


def run() -> None:
    """Run the command. Bad input ends it with a message and status 1."""
    warnings.showwarning = _show_warning
    # A file's name need not be valid text.
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="dgdn")
    except (InputError, DeviceError, ExportError, FloatingPointError) as error:
        sys.exit(printable(f"Error: {error}"))
    except OSError as error:
        where = f": {os.fsdecode(error.filename)}" if error.filename else ""
        sys.exit(printable(f"Error: {error.strerror or error}{where}"))
    except sqlite3.DatabaseError as error:
        sys.exit(f"Error: Cannot list the images in a temporary file: {error}. Check TMPDIR.")
    except MemoryError:
        sys.exit("Error: Out of memory. Use fewer images, a smaller --size or a smaller network.")
