"""What the two ways of learning from a user's own labels or captions share."""

import abc
import dataclasses
import hashlib
from collections.abc import Container
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dgdn_runtime import InputError
from keras_dgdn.data import known, photographs
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.folds import Folds
from keras_dgdn.data.images import UNLABELED, Grouping, ImageSet
from keras_dgdn.judging.promises import Promises
from keras_dgdn.kinds import Kind
from keras_dgdn.learners import memory
from keras_dgdn.learners.trainer import Trainer
from keras_dgdn.models import architectures
from keras_dgdn.options import Options
from keras_dgdn.progress.reports import Reporter
from keras_dgdn.training.recipes import get_recipe

if TYPE_CHECKING:
    from keras_dgdn.models.image_vae import ImageVAE


class Start(NamedTuple):
    """The model of `--start-from`, if any, and the names that its run lists as trained on."""

    model: "ImageVAE | None" = None
    listed: Container[str] = ()

    def digest(self) -> str:
        """Give a text that changes with the model's weights."""
        weights = self.model.get_weights() if self.model else []
        return hashlib.sha256(b"".join(each.tobytes() for each in weights)).hexdigest()


class Supervised(Trainer):
    """Reads the images for a kind of target. The `options` must have been settled."""

    def __init__(
        self, catalogue: Catalogue, kind: Kind, options: Options, start: Start, reporter: Reporter
    ) -> None:
        self.catalogue, self.kind, self.options = catalogue, kind, options
        self.start, self.reporter, earlier = start, reporter, start.model
        on_backbone = options.backbone is not None
        self.recipe = get_recipe(options.recipe, kind.plan.default_recipe(on_backbone))
        network = (
            (earlier.architecture, earlier.recipe)
            if earlier
            else (options.architecture, self.recipe)
        )
        fixed = earlier and not architectures.is_general(earlier)
        # A closed form keeps nothing of an earlier classifier, and other models learned no label.
        if earlier and earlier.head and not options.solved:
            about = earlier.metadata()
            self.inherited = known.names_in(catalogue, about, start.listed, reporter.track)
        self.data = data = kind.target.read(
            catalogue,
            options,
            start.listed if options.resumes_older_run else self.inherited,
            like=earlier.pixel_scale.get() if earlier and fixed else None,
            track=reporter.track,
            approve=lambda shape: memory.require_room(shape, *network, on_backbone),
        )
        if self.inherited and not options.resumes_older_run:
            data = self.data = self._without_inherited(data)
        data = self.data = self._within_limits(data)
        reporter.tell(catalogue)
        if refusal := kind.target.refusal(data):
            raise InputError(refusal)
        self._require_comparable()
        small = max(data.image_shape[:2]) <= architectures.TINY_SIDE
        if small and not (on_backbone or earlier) and photographs.look_like_photographs(data):
            reporter.say(photographs.ADVICE)
        self.folds = self._folds() if kind.target.cross_validates(catalogue, options) else None
        self._require_enough(Promises.of(options))

    @property
    @abc.abstractmethod
    def fold_count(self) -> int:
        """Into how many folds the labels are dealt, if the run cross-validates."""

    def _within_limits(self, data: ImageSet) -> ImageSet:
        """Give the part of the data that this way of learning uses."""
        return data

    def _without_inherited(self, data: ImageSet) -> ImageSet:
        """The user's own held-out splits may have images that the starting weights have learned."""
        kept = {}
        for name, split in (("validation", data.validation), ("test", data.test)):
            new = [file not in self.inherited for file in split.files] if split else []
            if split and not all(new):
                rest = split.subset(np.flatnonzero(new))
                kept[name] = rest if len(rest.labeled()) else None
                self.catalogue.notes.add(
                    "leaks",
                    f"{new.count(False):,} of the {len(new):,} {name} images are not scored, since "
                    "the model of --start-from learned from them.",
                )
        return dataclasses.replace(data, **kept)  # type: ignore[arg-type]

    def _require_comparable(self) -> None:
        if self.options.compare and not (self.data.validation or self.data.test):
            raise InputError(
                "Expected held-out labels for --compare. Add a val/ or test/ folder, or pass "
                "--validation 0.2."
            )
        if self.options.compare and UNLABELED not in self.data.train.y:
            raise InputError("Expected unlabeled images for --compare. Found that all are labeled.")

    def _folds(self) -> Folds:
        """A label that the starting weights have learned cannot be hidden from them."""
        train, learned = self.data.train, self.inherited
        units, fair = train.files.grouping()
        unseen = [name not in learned for name in train.files] if learned else True
        return Folds.of(train.labels, Grouping(units, fair & unseen))

    def _require_enough(self, promises: Promises) -> None:
        """Refuse promises that the data cannot back, before any time is spent."""
        data = self.data
        if not self.kind.target.has_classes:
            promises.require_no_classes()
        elif promises.need_labels:
            split = data.validation or data.train
            rows: Any = split.labeled() if data.validation else []
            if self.folds:
                dealt = self.folds.of_labels(self.fold_count)[0]
                rows = [row for fold in dealt for row in fold.scored]
            units = split.files.grouping().units
            promises.require_labels(data.class_names, split.labels[rows], units[rows])
        if promises.false_alarms:
            promises.require_images(self._novelty_groups())

    def _novelty_groups(self) -> np.ndarray:
        """The group of each image that may set the threshold of novelty."""
        units = self.data.train.files.grouping().units
        if self.options.solved:
            return units
        fifth = units[np.isin(units, np.unique(units)[4::5])]
        validating = self.data.validation.files.grouping().units if self.data.validation else fifth
        return max(fifth, validating, key=lambda each: len(np.unique(each)))

    def _labeled_alone(self) -> ImageSet:
        """The data without its unlabeled images, for `--compare`."""
        train = self.data.train
        return dataclasses.replace(self.data, train=train.subset(train.labeled()))

    def introduce(self) -> str:
        target, validation = self.kind.target, self.data.validation
        text = f"Training on {self._size()}. {target.introduce(self.data)}"
        if validation:
            text += f" Validating on {len(target.scored_rows(validation)):,}."
        if skipped := self.catalogue.problems.counts["unreadable files"]:
            text += f" Unreadable files skipped: {skipped:,}."
        return text
