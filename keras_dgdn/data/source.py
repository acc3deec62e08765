"""Where a user's images and their table are."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dgdn_runtime import InputError
from dgdn_runtime.metadata import Metadata
from keras_dgdn.data import measurements, outlines
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.tables import Columns
from keras_dgdn.options import Options

AnyPath = str | os.PathLike[str]
# One path, or one for each of several folders.
AnyPaths = AnyPath | Sequence[AnyPath | None]


def as_path(given: Any, name: str) -> Path:
    """Turn an argument into a path. A leading `~` is the home folder, as in a shell."""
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
    masks: AnyPath | None = None

    @classmethod
    def of(cls, images: AnyPath, labels: AnyPath | None, options: Options) -> "Source":
        """Give the source that these options describe."""
        headers = (
            options.file_column,
            options.number_column or options.label_column,
            options.group_column,
        )
        reading = options.encoding, options.multi_label, options.labels_from_names
        columns = Columns(
            *headers,
            options.caption_column,
            *reading,
            bool(options.number_column),
            options.masks is not None,
        )
        return cls(images, labels, options.captions, columns, options.exclude, options.masks)

    @property
    def path(self) -> Path:
        """The folder of images, or the `.npz` file."""
        return as_path(self.images, "images")

    @property
    def paths(self) -> list[Path]:
        """Every folder of images."""
        return [self.path]

    @property
    def label_tables(self) -> list[Path]:
        """Every table that was given."""
        return [as_path(self.labels, "labels")] if self.labels else []

    def for_model(self, about: Metadata) -> "Source":
        """Give the source with several labels an image, or with numbers, as a model gives them."""
        if self.columns.multi_label and not about.multi_label:
            raise InputError("Expected a model that was trained with --multi-label. Found another.")
        if (self.columns.numbers and not about.number_names) or (
            self.masks and not about.outline_names
        ):
            raise InputError("Expected no --number-column or --masks for this kind of model.")
        columns = self.columns._replace(
            multi_label=about.multi_label, numbers=bool(about.number_names)
        )
        label = columns.label or next(iter(about.number_names), None)
        return dataclasses.replace(self, columns=columns._replace(label=label))

    def catalogue(self) -> Catalogue:
        """List the images, and join them to their labels or captions."""
        given = {"labels": self.labels, "captions": self.captions}
        labels, captions = (None if p is None else as_path(p, name) for name, p in given.items())
        found = Catalogue(self.path, labels, self.columns, captions, self.exclude)
        if self.masks is not None:
            outlines.take(found, as_path(self.masks, "masks"), self.columns.encoding)
        elif self.columns.numbers:
            measurements.take(found, str(self.columns.label))
        return found
