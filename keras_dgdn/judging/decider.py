"""A model's thresholds, and the held-out answers from which it can set new ones."""

import dataclasses
import json
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from dgdn_runtime import InputError
from dgdn_runtime.metadata import Metadata
from dgdn_runtime.rule import Rule, Tagging
from dgdn_runtime.usual import UsualPixels
from keras_dgdn.judging import thresholds
from keras_dgdn.judging.held_out import ARRAYS, HeldOut
from keras_dgdn.judging.promises import Promises
from keras_dgdn.learning import limits

CHOSE_WEIGHTS = (
    "The validation images chose this model's weights, so a threshold from them may fall "
    "short. Train it again with --recall or --max-error, which keeps the last weights."
)
_SETTINGS, _MARKS = "decisions.json", "training_marks.txt"


class Decider:
    """Decides by a model's answers. A `.keras` file holds it among its assets.

    Args:
        multi_label: Whether several classes may apply to an image.
        flag_above: Gives the model the score above which an image is novel, which is a weight.

    Attributes:
        rule: The thresholds. It is None in a model that was never given any by `fit`.
        held_out: A classifier's answers for labeled images that it had not learned from.
        novelty_scores: The novelty of held-out images like the training set.
        novelty_units: A number for each of those images, which those of one group share.
        has_strays: Whether those scores are on the scale of `learning.limits`, with any strays.
        least_novel: A student's usual threshold of novelty is at least this high.
        usual_pixels: The limits of the training images' pixels, if the model has any.
        marks: What `data.known` keeps of the images that the model has learned from.
        chose_weights: Whether the images of `held_out` also chose among the model's checkpoints.
    """

    def __init__(self, multi_label: bool, flag_above: Callable[[float], object]) -> None:
        self._flag_above, self._kind = flag_above, Tagging if multi_label else Rule
        self.rule: Rule | None = Tagging() if multi_label else None
        self.held_out: HeldOut | None = None
        self.novelty_scores, self.novelty_units = np.zeros(0), np.zeros(0, int)
        self.marks, self.chose_weights, self.has_strays = "", False, False
        self.usual_pixels: UsualPixels | None = None
        self.least_novel: float | None = None

    def restart(self) -> None:
        """Forget all that belongs to earlier weights."""
        self.rule, self.held_out, self.least_novel = self._kind(), None, None

    def keep(self, held_out: HeldOut | None, weights: tuple[float, ...] = ()) -> None:
        """Take new answers, and put the usual thresholds in place of those from the old ones.

        Any `weights` of the classes replace those that the rule has.
        """
        old, self.held_out = self.rule or Rule(), held_out
        self.chose_weights = False
        plain = self._kind(false_alarms=old.false_alarms, weights=weights or old.weights)
        self.rule = thresholds.with_sure(plain, held_out)

    def keep_novelty(self, scores: np.ndarray, units: np.ndarray, strays: bool = False) -> None:
        """Take the novelty of held-out images, and set the usual threshold by it."""
        self.novelty_scores, self.novelty_units, self.has_strays = scores, units, strays
        usual = limits.LIMIT if strays else limits.usually_novel_above(scores)
        self._flag_above(usual if self.least_novel is None else max(usual, self.least_novel))

    def flag_at_most(self, share: float, scores: np.ndarray) -> None:
        """Raise the usual threshold of novelty until it flags at most this share of the scores."""
        self.least_novel = float(np.quantile(scores, 1 - share))
        self.keep_novelty(self.novelty_scores, self.novelty_units, self.has_strays)

    def novel_above(self, share: float) -> float:
        """Give the threshold of novelty that promises this share of false alarms."""
        scores = self.novelty_scores
        scores = limits.without_strays(scores, share) if self.has_strays else scores
        return thresholds.exceeded_by(scores, share, self.novelty_units)

    def copy_from(self, other: "Decider") -> None:
        """Take all that another model's decider has."""
        self.rule, self.held_out = other.rule, other.held_out
        self.novelty_scores, self.novelty_units = other.novelty_scores, other.novelty_units
        self.marks, self.chose_weights = other.marks, other.chose_weights
        self.usual_pixels, self.has_strays = other.usual_pixels, other.has_strays
        self.least_novel = other.least_novel

    def drop_promises(self) -> None:
        """Go back to the thresholds that the model has where none are asked for."""
        if rule := self.rule:
            self.rule = thresholds.with_sure(self._kind(weights=rule.weights), self.held_out)
            if rule.false_alarms:
                self.keep_novelty(self.novelty_scores, self.novelty_units, self.has_strays)

    def stating(self, about: Metadata) -> Metadata:
        """Complete a model's metadata with what its export must hold of this."""
        about = dataclasses.replace(about, rule=self.rule, training_marks=self.marks)
        usual = self.usual_pixels if about.class_names else None
        return dataclasses.replace(about, usual_pixels=usual)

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
            if self.chose_weights:
                raise InputError(CHOSE_WEIGHTS)
            rule = thresholds.keeping(promises, rule, self.held_out, names)
        if share := promises.false_alarms:
            if not len(self.novelty_scores):
                raise InputError(
                    "Expected a model that keeps the novelty of held-out images. Found one that is "
                    "untrained or of an earlier release. Train it again with --false-alarms."
                )
            promises.require_images(self.novelty_units)
            self._flag_above(self.novel_above(share))
            rule = dataclasses.replace(rule, false_alarms=share)
        if promises != Promises():
            self.rule = rule

    def save(self, folder: Path) -> None:
        """Write the thresholds and the held-out answers into a model's folder of assets."""
        if self.marks:
            (folder / _MARKS).write_text(self.marks)
        if self.rule:
            held = self.held_out and self.held_out.thinned([c.number for c in self.rule.catches])
            settings: dict[str, object] = {
                "rule": self.rule.to_json(),
                "method": held and held.method,
            }
            settings |= {"chose_weights": self.chose_weights, "has_strays": self.has_strays}
            settings["least_novel"] = self.least_novel
            settings["usual_pixels"] = self.usual_pixels and dataclasses.asdict(self.usual_pixels)
            (folder / _SETTINGS).write_text(json.dumps(settings))
            arrays = {name: getattr(held, name) for name in ARRAYS if held}
            if spare := held and held.spare:
                arrays |= {f"spare_{name}": getattr(spare, name) for name in ARRAYS}
            arrays |= {"novelty": self.novelty_scores, "novelty_units": self.novelty_units}
            for name, array in arrays.items():
                np.save(folder / f"{name}.npy", array, allow_pickle=False)

    def load(self, folder: Path, classes: int) -> None:
        """Read the assets, if the file has any."""

        def array(name: str) -> np.ndarray:
            return np.load(folder / f"{name}.npy", allow_pickle=False)

        def answers(prefix: str, spare: HeldOut | None) -> HeldOut:
            arrays = {name: array(prefix + name) for name in ARRAYS}
            return HeldOut(**arrays, method=method, spare=spare)

        if (folder / _MARKS).exists():
            self.marks = (folder / _MARKS).read_text("ascii")
        if (folder / _SETTINGS).exists():
            settings = json.loads((folder / _SETTINGS).read_bytes())
            self.rule = Rule.from_json(settings["rule"], classes)
            self.chose_weights = bool(settings.get("chose_weights"))
            self.has_strays = bool(settings.get("has_strays"))
            self.least_novel = settings.get("least_novel")
            if usual := settings.get("usual_pixels"):
                self.usual_pixels = UsualPixels.from_json(usual)
            self.novelty_scores = array("novelty")
            self.novelty_units = np.arange(len(self.novelty_scores))
            if (folder / "novelty_units.npy").exists():
                self.novelty_units = array("novelty_units")
            if method := settings["method"]:
                spare = answers("spare_", None) if (folder / "spare_y.npy").exists() else None
                self.held_out = answers("", spare)
