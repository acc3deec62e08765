"""A model's thresholds, and the held-out answers from which it can set new ones."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dgdn_runtime import InputError
from dgdn_runtime.rule import Rule, Tagging
from keras_dgdn.generative.novelty import NoveltyScale
from keras_dgdn.generative.typical import Typical
from keras_dgdn.judging import thresholds
from keras_dgdn.judging.held_out import HeldOut
from keras_dgdn.judging.promises import Promises

_SETTINGS = "decisions.json"
_ARRAYS = ("probabilities", "y", "units", "rows")


class Decider:
    """A `.keras` file holds this among its assets.

    Attributes:
        rule: The thresholds. It may be None before `fit`, and is so in
            a model of format version 2 or older.
        held_out: A classifier's answers for labeled images that it had not learned from.
    """

    def __init__(self, novelty: NoveltyScale, multi_label: bool) -> None:
        self.novelty, self._kind = novelty, Tagging if multi_label else Rule
        self.rule: Rule | None = Tagging() if multi_label else None
        self.held_out: HeldOut | None = None

    def restart(self) -> None:
        """Forget all that belongs to earlier weights."""
        self.rule, self.held_out = self._kind(), None

    def keep(self, held_out: HeldOut | None) -> None:
        """Take new answers, and drop the thresholds that came from the old ones."""
        self.held_out = held_out and held_out.thinned()
        self.rule = self._kind(false_alarms=(self.rule or Rule()).false_alarms)

    def copy_from(self, other: "Decider") -> None:
        """Take all that another model's has."""
        self.rule, self.held_out = other.rule, other.held_out
        self.novelty.learned = dataclasses.replace(other.novelty.learned)

    @property
    def novelty_scores(self) -> np.ndarray:
        """The novelty of images like the training set."""
        return self.novelty.learned.scores

    def promise(self, promises: Promises, names: Sequence[str]) -> None:
        """Set the thresholds for all of these promises or, if one cannot be kept, for none."""
        rule = self.rule or Rule()
        if not names:
            promises.require_no_classes()
        elif promises.need_labels:
            if not self.held_out:
                raise InputError(
                    "Expected a model that keeps answers for held-out labels, which --recall and "
                    "--max-error rest on. Found none. Train it again with those flags, or call "
                    "`calibrate` with labeled images that it has not trained on."
                )
            rule = thresholds.keeping(promises, rule, self.held_out, names)
        if share := promises.false_alarms:
            if not len(self.novelty_scores):
                raise InputError(
                    "Expected a model that keeps the novelty of held-out images. Found one that is "
                    "untrained or of an earlier release. Train it again with --false-alarms."
                )
            promises.require_images(units := np.arange(len(self.novelty_scores)))
            self.novelty.threshold.assign(thresholds.exceeded_by(self.novelty_scores, share, units))
            rule = dataclasses.replace(rule, false_alarms=share)
        if promises != Promises():
            self.rule = rule

    def save(self, folder: Path) -> None:
        """Write the assets."""
        if self.rule:
            held = self.held_out
            settings = {"rule": self.rule.to_json(), "method": held and held.method}
            (folder / _SETTINGS).write_text(json.dumps(settings))
            arrays = {name: getattr(held, name) for name in _ARRAYS if held}
            arrays |= typical._asdict() if (typical := self.novelty.learned.typical) else {}
            for name, array in (arrays | {"novelty": self.novelty_scores}).items():
                np.save(folder / f"{name}.npy", array, allow_pickle=False)

    def load(self, folder: Path, classes: int) -> None:
        """Read the assets, if the file has any."""

        def array(name: str) -> np.ndarray:
            return np.load(folder / f"{name}.npy", allow_pickle=False)

        if (folder / _SETTINGS).exists():
            settings = json.loads((folder / _SETTINGS).read_bytes())
            self.rule = Rule.from_json(settings["rule"], classes)
            self.novelty.learned.scores = array("novelty")
            if (folder / "centre.npy").exists():
                self.novelty.learned.typical = Typical(*map(array, Typical._fields))
            if method := settings["method"]:
                self.held_out = HeldOut(**{name: array(name) for name in _ARRAYS}, method=method)
