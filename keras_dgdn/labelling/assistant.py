"""The page's help from a model: features computed in the background, and a model on them."""

import threading
from collections.abc import Mapping

import numpy as np

from dgdn_runtime import InputError
from keras_dgdn.choosing import describing
from keras_dgdn.choosing.chooser import Pool
from keras_dgdn.data import reading
from keras_dgdn.data.images import ImageSet
from keras_dgdn.data.label_table import Entry
from keras_dgdn.data.shapes import WINDOW, Resizing
from keras_dgdn.data.source import Source
from keras_dgdn.features import sources
from keras_dgdn.labelling import origins
from keras_dgdn.labelling.model import LabelModel
from keras_dgdn.learners import approach
from keras_dgdn.options import Options

# The first image waits this long for features, and is drawn at random if there are none by then.
_PATIENCE_SECONDS = 4


class Assistant:
    """Several threads may call it, while one runs `describe`.

    Attributes:
        activity: What `describe` is doing, or why it stopped. It is empty once all is done.
    """

    def __init__(self, source: Source, options: Options) -> None:
        self._source, self._catalogue = source, origins.readable(source).catalogue()
        self._backbone = approach.backbone_for(self._catalogue, options)
        self._resizing = Resizing(options.size, backbone=self._backbone is not None)
        if self._backbone is not None:  # One that cannot be had stops the page before it opens.
            with approach.naming_the_ways_on():
                sources.fetch(self._backbone, WINDOW, {})
        self._lock, self._ready = threading.Lock(), threading.Event()
        self.activity = "Reading the images."
        self._data: ImageSet | None = None
        self._rows: dict[str, int] = {}
        self._described: describing.Instalment | None = None
        self._images: Pool | None = None
        self._entries: Mapping[str, Entry] = {}
        self._model: LabelModel | None = None

    def describe(self) -> None:
        """Compute the features, and let the model have each instalment."""
        try:
            self._data = data = reading.prepare(self._catalogue, self._resizing, validation=0)
            files, units = list(data.train.files), data.train.files.grouping().units
            self._rows = rows = {name: row for row, name in enumerate(files)}

            def labeled() -> list[int]:
                return [rows[name] for name, e in self._entries.items() if e.label and name in rows]

            for found in describing.describe(data, self._backbone, labeled):
                own = [files[row] for row in found.rows]
                self._described, self._images = found, Pool(own, units[found.rows], found.space)
                waiting = self._backbone is not None and not found.heat
                self.activity = f"Features are ready for {len(own):,} of {len(files):,} images."
                self.activity = "Loading the backbone." if waiting else self.activity
                self._ready.set()
            self.activity = ""
        except (InputError, OSError, MemoryError) as error:
            self.activity = f"The features could not be finished, so guesses may be poor. {error}"
        finally:
            self._ready.set()

    def model(self, entries: dict[str, Entry], classes: list[str]) -> LabelModel | None:
        """The model for these labels, once there are features."""
        self._entries = entries
        self._ready.wait(_PATIENCE_SECONDS)
        self._ready.set()
        with self._lock:
            old, images = self._model, self._images
            same = old and old.images is images and (old.entries, old.classes) == (entries, classes)
            if images and not same:
                several = self._source.columns.multi_label
                self._model = LabelModel(images, entries, classes, several)
            return self._model

    @property
    def has_heat(self) -> bool:
        """Only a backbone's features say which place in an image is unusual."""
        return bool(self._described and self._described.heat)

    def heat(self, name: str) -> np.ndarray:
        """How much each place of an image differs from what the folder's images hold."""
        heat = self._described and self._described.heat
        if not (self._data and heat and name in self._rows):
            raise InputError("There is no heat map for this image.")
        return heat(self._data.train.x[self._rows[name]])
