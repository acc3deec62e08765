"""Scoring a model of what is normal on images that are labeled."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dgdn_runtime import InputError
from keras_dgdn.data.names import NORMAL, key
from keras_dgdn.judging.scores import interval


def normal_class(trained_on: str | None, names: Sequence[str]) -> int | None:
    """The number among `names` of the normal class, or None if it is known and not among them."""
    wanted = NORMAL if trained_on is None else (key(trained_on),)
    found = [number for number, name in enumerate(names) if key(name) in wanted]
    if trained_on is None and len(found) != 1:
        raise InputError(
            "The model was trained without labels, so a name must say which class is normal. "
            f"Expected one class to be named {', '.join(NORMAL[:-1])} or {NORMAL[-1]}. "
            f"Found: {list(names[:20])}."
        )
    return found[0] if found else None


def score(novelty: np.ndarray, flagged: np.ndarray, normal: np.ndarray) -> dict[str, Any]:
    """The AUROC, and the shares of the normal images and of the others that were flagged."""
    from sklearn.metrics import roc_auc_score

    found: dict[str, Any] = {"images": len(normal), "normal_images": int(normal.sum())}
    both = normal.any() and not normal.all()
    found["auroc"] = float(roc_auc_score(~normal, novelty)) if both else None
    for name, own in (("false_alarms", flagged[normal]), ("caught", flagged[~normal])):
        found[name] = float(own.mean()) if len(own) else None
        found[f"{name}_interval"] = interval(int(own.sum()), len(own)) if len(own) else None
    return found


def describe(found: dict[str, Any]) -> str:
    """Put the result of `score` in a sentence or two."""
    normal = found["normal_images"]
    shares = [
        f"{found[name]:.1%} of the {count:,} {kind} images"
        for name, count, kind in (
            ("false_alarms", normal, "normal"),
            ("caught", found["images"] - normal, "other"),
        )
        if count
    ]
    ranking = "" if found["auroc"] is None else f"The AUROC is {found['auroc']:.3f}. "
    return f"{ranking}The model flags {' and '.join(shares)}."
