"""What a run keeps so that its scores and its report can follow new thresholds without images."""

import dataclasses
import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dgdn_runtime import InputError, Prediction
from dgdn_runtime.storage import replacing
from keras_dgdn.judging.outcome import Outcome


class Scored(NamedTuple):
    """The labels and groups of some held-out images, and a model's outputs before any threshold."""

    y: np.ndarray
    units: np.ndarray
    probabilities: Any = None
    novelty: Any = None
    unusual: Any = None

    @classmethod
    def of(cls, outcome: Outcome) -> "Scored":
        """Take from an outcome what does not need its images."""
        return cls(
            outcome.y, outcome.units, outcome.probabilities, outcome.novelty, outcome.unusual
        )

    def novel(self, threshold: float) -> Any:
        """Say which images an export with this threshold flags, or None without novelty."""
        return None if self.novelty is None else self.novelty > np.float32(threshold)


def _plain(value: Any) -> Any:
    if isinstance(value, Prediction):
        return vars(value) | {"code": None, "heat": None, "regions": None}
    return value.tolist()


@dataclasses.dataclass(frozen=True)
class Basis:
    """All that a report shows and that no threshold changes, apart from what the model holds.

    Attributes:
        splits: The answers for the validation split and the test split, if they were scored.
        shown: The pictures and other values of the page, in a form that JSON can hold.
        warnings: The warnings about the model and its data.
        digests: Those of the models' files, since the answers speak for no other model.
    """

    splits: dict[str, Scored]
    shown: dict[str, Any]
    warnings: list[str]
    digests: dict[str, str] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, splits: dict[str, Scored], shown: dict[str, Any], warnings: list[str]) -> "Basis":
        """Make one that is just as it will be when it is read again."""
        return cls(splits, json.loads(json.dumps(shown, default=_plain)), list(warnings))

    def save(self, path: Path, digests: dict[str, str]) -> None:
        """Write it as an `.npz` file, for the models with these digests."""
        text = json.dumps([list(self.splits), self.shown, self.warnings, digests])
        arrays: dict[str, Any] = {
            f"{name}_{field}": array
            for name, scored in self.splits.items()
            for field, array in scored._asdict().items()
            if array is not None
        }
        with replacing(path) as draft:
            np.savez_compressed(draft, page=np.frombuffer(text.encode(), "uint8"), **arrays)

    @classmethod
    def load(cls, path: Path) -> "Basis":
        """Read what `save` wrote."""
        try:
            with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
                names, shown, warnings, digests = json.loads(stored["page"].tobytes())
                splits = {
                    name: Scored(*(stored.get(f"{name}_{field}") for field in Scored._fields))
                    for name in names
                }
        except Exception:  # A damaged archive fails in many ways.
            raise InputError(
                f"Expected a run's answers in {path}. Found a damaged file. Copy it again, or "
                "train again."
            ) from None
        return cls(splits, shown, warnings, digests)
