"""Scoring predictions against labels."""

from collections.abc import Iterable


def score(pairs: Iterable[tuple[str | None, str | None]]) -> dict[str, float]:
    """The error over (label, prediction) pairs. Pairs without a label do not count."""
    wrong = [label != predicted for label, predicted in pairs if label is not None]
    return {"images": len(wrong), "error": sum(wrong) / len(wrong)}
