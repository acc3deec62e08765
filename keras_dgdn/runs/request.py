"""What a caller asks of `train`, checked before any image is read."""

import dataclasses
import numbers
import os
from pathlib import Path
from typing import Any

from dgdn_runtime import InputError
from dgdn_runtime.decoding import READER
from dgdn_runtime.metadata import Metadata
from keras_dgdn.checks import check_whole
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.shapes import Resizing
from keras_dgdn.data.tables import Columns
from keras_dgdn.decisions.promises import Promises
from keras_dgdn.training.length import check_request

AnyPath = str | os.PathLike[str]


def as_path(given: Any, name: str) -> Path:
    """`given` as a path. A leading `~` is the home folder, as it would be in a shell."""
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"Expected `{name}` to be a path. Found: {given!r:.60}.")
    return Path(os.path.expanduser(given))


@dataclasses.dataclass(frozen=True)
class Source:
    """Where the images and their labels or captions are, and how the table names its columns."""

    images: AnyPath
    labels: AnyPath | None = None
    captions: AnyPath | None = None
    columns: Columns = dataclasses.field(default_factory=Columns)
    exclude: Any = None

    @property
    def path(self) -> Path:
        """The folder of images, or the `.npz` file."""
        return as_path(self.images, "images")

    def for_model(self, about: Metadata) -> "Source":
        """The same, read with several labels an image if that is what a trained model gives."""
        if self.columns.multi_label and not about.multi_label:
            raise InputError("Expected a model that was trained with --multi-label. Found another.")
        return dataclasses.replace(
            self, columns=self.columns._replace(multi_label=about.multi_label)
        )

    def catalogue(self) -> Catalogue:
        """List the images, and join them to their labels or captions."""
        given = {"labels": self.labels, "captions": self.captions}
        labels, captions = (None if p is None else as_path(p, name) for name, p in given.items())
        return Catalogue(self.path, labels, self.columns, captions, self.exclude)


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
