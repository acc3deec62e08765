"""Exporting a stored classifier in 8-bit integers, with its promises made again."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dgdn_runtime import InputError
from dgdn_runtime.rule import Rule
from dgdn_runtime.storage import replacing
from keras_dgdn.graphs import ExportError
from keras_dgdn.judging import rounding, usual_pixels
from keras_dgdn.progress.reports import Reporter
from keras_dgdn.report import choices
from keras_dgdn.runs.exporting import check_draws
from keras_dgdn.runs.folder import RunFolder
from keras_dgdn.trained_model import TrainedModel
from keras_dgdn.using.streaming import sample_images

# At most this many of the user's images: some to calibrate on, and the others to compare on.
_SAMPLE, _SAMPLE_ON_A_BACKBONE = 2000, 500
_CLASSES_NAMED = 5


class Comparison(NamedTuple):
    """The int8 file beside the one in floats.

    Attributes:
        changed: The share of the `compared` images whose answers differ.
        classes: What each class lost, from the largest share down.
        thresholds: What the int8 file's thresholds promise, and what they cost.
    """

    float_bytes: int
    int8_bytes: int
    float_ms: float
    int8_ms: float
    changed: float
    compared: int
    classes: list[rounding.Change]
    thresholds: dict[str, Any]

    def lines(self) -> list[str]:
        """Give the lines that `dgdn export --int8` prints."""
        name, lost, images = self.classes[0]
        agreement = (
            f"Agreement: {1 - self.changed:.2%} of {self.compared:,} images not calibrated on"
        )
        if lost:
            agreement += f"; the least is for {name!r}, with {images - lost:,} of {images:,}"
        if unseen := [repr(each.name) for each in self.classes if not each.images]:
            named = ", ".join(unseen[:_CLASSES_NAMED]) + " and others" * (
                len(unseen) > _CLASSES_NAMED
            )
            agreement += f". No image checked {named}."
        return [
            f"Size: {self.int8_bytes:,} bytes; float {self.float_bytes:,}",
            f"Speed: {self.int8_ms:.4f} ms per image; float {self.float_ms:.4f}",
            agreement,
            *choices.describe(self.thresholds),
        ]

    def require_within(self, limit: float) -> None:
        """Refuse a file that changes more than this share of all the answers, or of one class's."""
        expected = f"The int8 export was not written. Expected it to change at most {limit:.2%} of"
        if self.changed > limit:
            raise ExportError(
                f"{expected} the predictions. Found that it changes {self.changed:.2%} of "
                f"{self.compared}."
            )
        for each in self.classes:
            if each.exceeds(limit):
                raise ExportError(
                    f"{expected} each class's predictions. Found that it changes {each.lost} of "
                    f"the {each.images} for {each.name!r}."
                )


def _images(loaded: TrainedModel, model: str, given: Path | None, reporter: Reporter) -> np.ndarray:
    run = RunFolder.beside(model)
    if not ((source := given or (run and run.training_source())) and source.exists()):
        found = f"nothing at {source}" if source else f"no run beside {model} that names any"
        raise InputError(f"Expected images to calibrate on: pass --images. Found {found}.")
    most = _SAMPLE_ON_A_BACKBONE if loaded.backbone else _SAMPLE
    return sample_images(source, loaded.metadata().preprocessing, most, reporter)


def export_int8(
    loaded: TrainedModel,
    model: str,
    out: Path,
    draws: int | None,
    images: Path | None,
    max_changed: float,
    reporter: Reporter,
    novelty: bool | None = None,
) -> Comparison:
    """Write a classifier in 8-bit integers, calibrated on `images` or on those of its run."""
    from keras_dgdn.graphs import quantize
    from keras_dgdn.graphs.export import to_onnx
    from keras_dgdn.graphs.finishing import replace_thresholds

    about, novelty = loaded.metadata(), loaded.usual_novelty if novelty is None else novelty
    if not (names := about.class_names):
        raise InputError("Expected a model with classes to quantize. Found one without.")
    if novelty and not len(loaded.decider.novelty_scores):
        raise InputError(
            "Expected no --novelty with --int8 for a model that keeps no held-out images' novelty, "
            "from which the threshold would be set again. Train it again, or leave a flag out."
        )
    check_draws(loaded, draws)
    pixels = _images(loaded, model, images, reporter)
    graph = to_onnx(loaded.for_export(), draws=draws, novelty=novelty)
    small, used = quantize.to_int8(graph, pixels)
    exact, rounded = quantize.try_out([graph, small], pixels[used:])
    decider, novel_above = rounding.decide_again(loaded.decider, names, exact.given, rounded.given)
    # A model of an earlier release has no limits for the pixels.
    decider.usual_pixels = decider.usual_pixels or usual_pixels.fit(pixels, about.preprocessing)
    old, new = about.rule or Rule(), decider.rule or Rule()
    data = replace_thresholds(small, decider.stating(about), novel_above).SerializeToString()
    before, after = (
        old.choose(exact.given["probabilities"]),
        new.choose(rounded.given["probabilities"]),
    )
    found = Comparison(
        graph.ByteSize(),
        len(data),
        exact.milliseconds,
        rounded.milliseconds,
        float(np.mean(~old.right(after, before))),
        len(before),
        rounding.changes(old, before, after, names),
        choices.costs(decider.held_out, names, new),
    )
    found.require_within(max_changed)
    with replacing(out) as draft:
        draft.write_bytes(data)
    return found
