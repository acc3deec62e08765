"""How long a run is, and how it is cut into epochs."""

import dataclasses
import math

from dgdn_runtime import InputError

# A run whose length is not given in epochs reports, validates and checkpoints this many times, or
# more often if it is long.
_ROUNDS, _LONGEST_ROUND = 10, 1000
# An epoch of a run whose length is a time; the run ends on the clock long before the last.
_TIMED_EPOCH, _TIMED_EPOCHS = 200, 50_000


@dataclasses.dataclass(frozen=True)
class Length:
    """A run of `steps` steps, or of `seconds` if that is given."""

    steps: int
    steps_per_epoch: int
    seconds: float | None = None

    @property
    def epochs(self) -> int:
        """The number of epochs, of which the last may be cut short."""
        return math.ceil(self.steps / self.steps_per_epoch)


@dataclasses.dataclass(frozen=True)
class AskedLength:
    """The arguments of `fit` that decide a run's length. What was not given is None."""

    batch_size: int
    initial_epoch: int
    epochs: int | None
    steps: int | None
    minutes: float | None
    steps_per_epoch: int | None

    def plan(self, usual_steps: int, one_pass: int | None) -> Length:
        """The run's length. `one_pass` is an epoch's steps, or None if any number will do."""
        epoch, steps = self.steps_per_epoch or one_pass, self.steps or usual_steps or 1
        if self.epochs is not None:
            if epoch is None:
                raise InputError(
                    "Expected `steps_per_epoch` with `epochs` for a dataset without end."
                )
            return Length(self.epochs * epoch, epoch)
        if self.minutes is not None:
            return Length(_TIMED_EPOCH * _TIMED_EPOCHS, epoch or _TIMED_EPOCH, 60 * self.minutes)
        return Length(steps, epoch or min(math.ceil(steps / _ROUNDS), _LONGEST_ROUND))
