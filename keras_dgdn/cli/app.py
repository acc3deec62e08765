"""The command's table of subcommands, and how it ends when something is wrong."""

import os
import sys
import warnings
from typing import Any

import typer

from dgdn_runtime import DeviceError, InputError
from keras_dgdn.cli import console, demo, evaluate, export, predict, train
from keras_dgdn.exporting import ExportError

app = typer.Typer(
    help="Train an image classifier on a few labels and many unlabeled images, and serve it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (demo.demo, train.train, predict.predict, evaluate.evaluate, export.export):
    app.command()(command)


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    console.say(f"Warning: {message}")


def run() -> None:
    """Run the command. Bad input ends it with a message and status 1."""
    warnings.showwarning = _show_warning
    # A file's name need not be valid text, nor fit the terminal's encoding.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="dgdn")
    except (InputError, DeviceError, ExportError, FloatingPointError) as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        where = f": {os.fsdecode(error.filename)}" if error.filename else ""
        sys.exit(f"Error: {error.strerror or error}{where}")
    except MemoryError:
        sys.exit("Error: Out of memory. Use fewer images or a smaller --size.")
