"""Progress and notes, on standard error. Standard output is for results."""

import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from rich import progress
from rich.console import Console

# No markup: file and class names are shown as they are.
_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(text: str) -> None:
    """Show a note."""
    _console.print(text)


def tell(catalogue: Any) -> None:
    """Show what reading found. `dgdn check` lists more of each kind."""
    for line in catalogue.notes.lines(20) + catalogue.problems.lines(20):
        say(line)


def progress_bar(*columns: progress.ProgressColumn) -> progress.Progress:
    """A bar that shows only on a terminal, and vanishes when it is done."""
    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        *columns,
        console=_console,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
        disable=not _console.is_terminal,
    )


def track(items: Iterable[Any], description: str, total: int | None = None) -> Iterator[Any]:
    """Yield `items` under a bar that counts them."""
    with progress_bar(progress.MofNCompleteColumn(), progress.TimeElapsedColumn()) as bar:
        yield from bar.track(items, total=total, description=description)


def start_keras() -> None:
    """Import Keras without the lines that TensorFlow's C++ code prints as it starts."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    sys.stderr.flush()
    real = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        import keras

        keras.ops.zeros(())  # Devices announce themselves at the first operation.
    finally:
        os.dup2(real, 2)
        os.close(real)
