"""Progress and notes, on standard error. Standard output is for results."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

from rich.progress import Progress as Bar
from rich.progress import TextColumn, TimeElapsedColumn

from dgdn_runtime import InputError
from dgdn_runtime.terminal import printable
from keras_dgdn.progress.display import Display
from keras_dgdn.progress.reports import Progress, Reporter


def say(text: str) -> None:
    """Show a note."""
    Display()(Progress(message=text))


def show(*lines: str) -> None:
    """Print results that may hold the names of files or classes."""
    print(*map(printable, lines), sep="\n")


@contextlib.contextmanager
def reporter() -> Iterator[Reporter]:
    """A reporter whose milestones are shown even where standard error is not a terminal."""
    with Display() as display:
        yield Reporter(display)


def counted(items: Iterable[Any], phase: str) -> Iterator[Any]:
    """Yield `items` under a count of them, which shows only in a terminal."""
    screen = Display().console
    columns = TextColumn("{task.description}: {task.completed:,.0f} images"), TimeElapsedColumn()
    with Bar(
        *columns,
        console=screen,
        transient=True,
        redirect_stdout=False,
        disable=not screen.is_terminal,
    ) as bar:
        yield from bar.track(items, description=phase)


class Skipped:
    """Names each unreadable image as it is met, and makes the command fail at its end."""

    def __init__(self) -> None:
        self._count = 0

    def __call__(self, error: InputError) -> None:
        self._count += 1
        say(f"Skipped. {error}")

    def finish(self) -> None:
        """Raise if any image was skipped."""
        if self._count:
            raise InputError(f"{self._count} of the images could not be read.")
