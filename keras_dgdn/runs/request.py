"""What a caller asks of `train`, checked before any image is read."""

import dataclasses
import numbers
from typing import Any

from dgdn_runtime import InputError
from dgdn_runtime.decoding import READER
from keras_dgdn.checks import check_whole
from keras_dgdn.data.shapes import Resizing
from keras_dgdn.data.source import AnyPath, Source
from keras_dgdn.judging.promises import Promises
from keras_dgdn.training.length import check_request


@dataclasses.dataclass(frozen=True, kw_only=True)
class Request:
    """The keywords of `train` that decide the model. What was not given is None or False."""

    source: Source
    seed: int = 0
    steps: int | None = None
    minutes: float | None = None
    validation: float | None = None
    size: int | None = None
    backbone: Any = None
    start_from: AnyPath | None = None
    compare: bool = False
    recipe: Any = None
    architecture: str | None = None
    augment: Any = None
    head: str | None = None
    cell: str | None = None
    two_step: bool = False
    cross_validate: bool | None = None
    promises: Promises = dataclasses.field(default_factory=Promises)
    # Whether a classifier would be solved in one go, as it is on a backbone's patches.
    solved: bool = False
    # The format version of a stopped run that this resumes, if its rules were others.
    older_format: int | None = None

    def __post_init__(self) -> None:
        check_whole(self.seed, "seed", 0)
        check_request(steps=self.steps, minutes=self.minutes)
        if not isinstance(self.validation, numbers.Real | None):
            raise InputError(f"Expected `validation` to be a share. Found: {self.validation!r}.")
        if self.start_from and (self.recipe or self.architecture):
            raise InputError("Expected no --recipe or --architecture: --start-from brings its own.")

    @property
    def resizing(self) -> Resizing:
        """How files are resized for this run."""
        rules = self.older_format != 1, 1 if self.older_format else READER
        return Resizing(self.size, self.minutes, self.backbone is not None, *rules)

    @property
    def model_keywords(self) -> dict[str, Any]:
        """Those of the model's keywords that were given, apart from the backbone."""
        names = ("recipe", "architecture", "augment", "head", "cell", "two_step")
        given = {name: value for name in names if (value := getattr(self, name))}
        return given | {"seed": self.seed}
