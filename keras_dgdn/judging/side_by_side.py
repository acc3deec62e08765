"""A student beside its teacher, and whether it is good enough to take the teacher's place."""

from typing import TYPE_CHECKING, Any

import numpy as np

from dgdn_runtime.rule import Tagging
from keras_dgdn.data.images import is_labeled

if TYPE_CHECKING:
    from keras_dgdn.distilling.answers import Answers

# A student may have this much more error, and this much less AUROC.
_MORE_ERROR, _LESS_AUROC = 0.02, 0.04
# Without enough labels, it must give this share of the teacher's classes, or rank the images by
# novelty with this correlation.
_AGREEMENT, _CORRELATION = 0.95, 0.8
LEAST_IMAGES = 20
_TAGS = Tagging()
_ADVICE = (
    "Keep the teacher, or distil it again with more images, which need no labels. More --steps or "
    "a larger --size may help too."
)


def _scores(answers: "Answers", truth: np.ndarray) -> dict[str, float]:
    """A model of normal images has one column of scores, and its `truth` is 1 for the others."""
    from sklearn.metrics import roc_auc_score

    if truth.ndim == 2:
        return {"error": float(np.mean(~_TAGS.right(_TAGS.choose(answers.scores), truth)))}
    classes = answers.scores.shape[1]
    found = {"error": float(np.mean(answers.verdicts != truth))} if classes > 1 else {}
    if classes <= 2 and len(set(truth)) == 2:
        found["auroc"] = float(roc_auc_score(truth, answers.scores[:, -1]))
        if classes == 1:
            found["false_alarms"], found["caught"] = (
                float(answers.verdicts[truth == kind].mean()) for kind in (0, 1)
            )
    return found


def compare(teacher: "Answers", student: "Answers", truth: np.ndarray) -> dict[str, Any]:
    """Compare both models' answers for some held-out images, whose `truth` may be -1."""
    from scipy.stats import spearmanr

    known = is_labeled(truth)
    found: dict[str, Any] = {"images": len(truth), "labeled": int(known.sum())}
    same = teacher.verdicts == student.verdicts
    if truth.ndim == 2:
        same = _TAGS.right(_TAGS.choose(teacher.scores), _TAGS.choose(student.scores))
    found["agreement"] = float(np.mean(same))
    for name, answers in (("teacher", teacher), ("student", student)):
        enough = known.sum() >= LEAST_IMAGES
        found[name] = _scores(answers.subset(known), truth[known]) if enough else {}
    if teacher.scores.shape[1] == 1:
        both = teacher.scores[:, 0], student.scores[:, 0]
        found["correlation"] = float(spearmanr(*both)[0]) if all(map(np.ptp, both)) else 0.0
    return found | {"good_enough": None if len(truth) < LEAST_IMAGES else _is_good(found)}


def _is_good(found: dict[str, Any]) -> bool:
    own = found["student"]
    if gaps := {name: round(own[name] - value, 9) for name, value in found["teacher"].items()}:
        return gaps.get("error", 0) <= _MORE_ERROR and gaps.get("auroc", 0) >= -_LESS_AUROC
    if "correlation" in found:
        return found["correlation"] >= _CORRELATION
    return found["agreement"] >= _AGREEMENT


def rows(found: dict[str, Any]) -> list[tuple[str, str, str]]:
    """Each measure's name, and its value for the teacher and for the student."""
    forms = {
        "error": ("Error", "{:.1%}".format),
        "auroc": ("AUROC", "{:.3f}".format),
        "false_alarms": ("Normal images flagged", "{:.1%}".format),
        "caught": ("Other images flagged", "{:.1%}".format),
        "milliseconds": ("Time for an image on one core", "{:,.2f} ms".format),
        "bytes": ("ONNX file", lambda size: f"{size / 1e6:,.1f} MB"),
    }
    return [
        (name, form(found["teacher"][key]), form(found["student"][key]))
        for key, (name, form) in forms.items()
        if key in found["teacher"]
    ]


def verdict(found: dict[str, Any]) -> str:
    """Whether the student will do, and why, in plain words."""
    if found["good_enough"] is None:
        return (
            f"Fewer than {LEAST_IMAGES} images could be held out, so it is not known whether the "
            f"student is good enough. {_ADVICE}"
        )
    scored = [row for row in rows(found) if row[0] in ("Error", "AUROC")]
    if scored:
        reason = f"On {found['labeled']:,} labeled {found['split']} images, " + ", and ".join(
            f"its {name.replace('Error', 'error')} is {own} against the teacher's {theirs}"
            for name, theirs, own in scored
        )
        if "caught" in found["teacher"]:
            own, theirs = (found[role]["caught"] for role in ("student", "teacher"))
            reason += (
                f". It flags {own:.0%} of those that are not normal, and the teacher {theirs:.0%}"
            )
    else:
        reason = f"On {found['images']:,} held-out images, " + (
            f"its novelty and the teacher's have a rank correlation of {found['correlation']:.2f}"
            if "correlation" in found
            else f"it gives the teacher's class for {found['agreement']:.1%}"
        )
    if found["good_enough"]:
        return f"The student is about as good as its teacher. {reason}."
    return f"The student is not good enough to replace its teacher. {reason}. {_ADVICE}"


def summarize(found: dict[str, Any]) -> list[str]:
    """The lines that end `dgdn distill`."""
    *_, time, size = rows(found)
    return [
        verdict(found),
        f"It takes {time[2]} for an image and has {size[2]}. The teacher takes {time[1]} and has "
        f"{size[1]}.",
    ]
