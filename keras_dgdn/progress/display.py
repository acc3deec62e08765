"""Showing a run's progress on standard error, or in a notebook."""

import contextlib
from collections.abc import Iterator
from typing import Literal

from rich.console import Console
from rich.progress import BarColumn, TextColumn
from rich.progress import Progress as Bar

from dgdn_runtime import InputError
from keras_dgdn.progress.reports import Callback, Progress, Reporter

# What a caller may pass as `progress`: a callback, None or True for the usual bar, or False.
Watcher = Callback | Literal[True, False] | None


class Display:
    """A callback that prints the milestones, above a bar where the output can show one.

    Use it as a context manager, so that the bar goes away however the work ends.
    """

    def __init__(self, verbose: bool = False) -> None:
        # There is no markup, so that the names of files and classes are shown as they are.
        self.console = Console(
            stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True
        )
        self.is_live = self.console.is_terminal or self.console.is_jupyter
        self._verbose = verbose
        self._bar = Bar(
            BarColumn(20),
            TextColumn("{task.description}", markup=False),
            console=self.console,
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
        )
        self._task = self._bar.add_task("", total=1.0)

    def __call__(self, report: Progress) -> None:
        if report.done is not None and self.is_live:
            self._bar.update(self._task, completed=report.done, description=str(report))
            (self._bar.start if report.done < 1 else self._bar.stop)()
        if report.milestone:
            self.console.print(str(report))
        if self._verbose and report.terms:
            self.console.print("".join(f"  {k} {v:.4g}" for k, v in report.terms.items()))

    def __enter__(self) -> "Display":
        return self

    def __exit__(self, *_: object) -> None:
        if self.is_live:
            self._bar.stop()


@contextlib.contextmanager
def reporting(progress: Watcher, verbose: bool = False) -> Iterator[Reporter]:
    """The reporter for a caller's `progress`. The usual bar shows in a terminal or a notebook."""
    if callable(progress):
        yield Reporter(progress)
    elif progress is False:
        yield Reporter()
    elif progress is None or progress is True:
        with Display(verbose) as display:
            yield Reporter(display) if display.is_live else Reporter()
    else:
        raise InputError(f"Expected `progress` to be a function or False. Found: {progress!r}.")
