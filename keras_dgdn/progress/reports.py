"""What a run tells its caller while it works."""

import contextlib
import dataclasses
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from dgdn_runtime.terminal import printable
from keras_dgdn.data.catalogue import Catalogue

# Of each kind of finding, so many are told. `check --json` lists more.
FINDINGS_TOLD = 10
# Progress within a phase is reported at most this often, and as a milestone at most this often.
_REPORT_SECONDS, _MILESTONE_SECONDS = 0.25, 30


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes < 90 else f"{minutes // 60} h {minutes % 60} min"


@dataclasses.dataclass(frozen=True)
class Progress:
    """One report from a run. `str` gives it as a sentence.

    Attributes:
        phase: What the run is doing, such as "Training". It is empty for a note.
        done: The share of the phase that is done, from 0 to 1. It is None for a note.
        seconds_left: About how long the phase will still take, once that can be told.
        error: The share of the held-out images that the model last got wrong, if there are any.
        perplexity: For a captioner, its last perplexity on the held-out captions.
        message: The text of a note or a warning.
        terms: After each epoch, the terms of the objective, as `metrics.json` keeps them.
        milestone: Whether the report is worth a line in a log. The others only move a bar.
    """

    phase: str = ""
    done: float | None = None
    seconds_left: float | None = None
    error: float | None = None
    perplexity: float | None = None
    message: str = ""
    terms: Mapping[str, float] = dataclasses.field(default_factory=dict)
    milestone: bool = True

    def __str__(self) -> str:
        if self.done is None:
            return printable(self.message)
        text = f"{self.phase} {self.done:.0%}"
        if self.seconds_left is not None and self.done < 1:
            text += f", {_duration(self.seconds_left)} left"
        if self.error is not None:
            text += f". Held-out error {self.error:.1%}"
        if self.perplexity is not None:
            text += f". Held-out perplexity {self.perplexity:.1f} (lower is better)"
        return f"{text}."


Callback = Callable[[Progress], object]


class Reporter:
    """Sends reports to a callback and, once it is given one, writes the milestones to a log."""

    def __init__(self, callback: Callback = lambda report: None) -> None:
        self._callback = callback
        self._log: Path | None = None
        self._unlogged: list[str] = []

    def send(self, report: Progress) -> None:
        """Pass a report on."""
        if report.milestone:
            self._unlogged.append(f"{time.strftime('%Y-%m-%d %H:%M:%S')}  {report}\n")
            self._flush()
        self._callback(report)

    def _flush(self) -> None:
        if self._log:
            # A log that cannot be written must not hide the error that says why.
            with contextlib.suppress(OSError), self._log.open("ab") as file:
                file.write("".join(self._unlogged).encode(errors="backslashreplace"))
            self._unlogged.clear()

    def log_to(self, path: Path) -> None:
        """Append the milestones so far, and all later ones, to this file."""
        self._log = path
        self._flush()

    def say(self, message: str) -> None:
        """Send a note."""
        self.send(Progress(message=message))

    def warn(self, message: str) -> None:
        """Send a note that is marked as a warning."""
        self.say(f"Warning: {message}")

    def tell(self, catalogue: Catalogue) -> None:
        """Send what reading has found."""
        for line in catalogue.notes.lines(FINDINGS_TOLD) + catalogue.problems.lines(FINDINGS_TOLD):
            self.say(line)

    def track(self, items: Iterable[Any], phase: str, total: int) -> Iterator[Any]:
        """Yield `items`, and report how far they have come. This is a `Track`."""
        started = reported = logged = time.monotonic()
        self.send(Progress(phase, 0.0, milestone=False))
        for count, item in enumerate(items, start=1):
            yield item
            if (now := time.monotonic()) - reported >= _REPORT_SECONDS and count < total:
                reported, due = now, now - logged >= _MILESTONE_SECONDS
                logged = now if due else logged
                left = (now - started) * (total - count) / count
                self.send(Progress(phase, count / total, left, milestone=due))
        self.send(Progress(phase, 1.0, milestone=time.monotonic() - started >= _MILESTONE_SECONDS))
