"""A classifier's `report.html`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dgdn_runtime.predictor import Predictor
from keras_dgdn.data.images import UNLABELED, sample
from keras_dgdn.data.splitting import NO_ESTIMATE
from keras_dgdn.report import figures, overlays, rendering, scores, suspects
from keras_dgdn.report.outcome import Outcome

_THUMBNAILS, _OVERLAYS, _MAPPED = 24, 12, 1000
# With more classes, the confusion matrix is given as a list of its largest cells.
_MATRIX_CLASSES, _CONFUSIONS = 30, 50


def _card(model: Any, outcome: Outcome, row: int, other: int, share: float) -> dict[str, Any]:
    split, names = outcome.split, model.class_names
    return {
        "picture": figures.thumbnail(split.x[row], model.pixel_scale.get()),
        "file": split.files[row],
        "label": names[split.y[row]],
        "other": names[other],
        "share": share,
    }


def _held_out(model: Any, scored: Outcome) -> dict[str, Any]:
    from sklearn.metrics import confusion_matrix

    names = model.class_names
    wrong = np.flatnonzero(~scored.right)
    worst = wrong[np.argsort(-scored.sure[wrong], kind="stable")][:_THUMBNAILS]
    matrix = confusion_matrix(scored.y, scored.guesses, labels=range(len(names)))
    cells = [(names[a], names[b], matrix[a, b]) for a, b in np.argwhere(matrix) if a != b]
    return {
        "classes": scores.by_class(scored.y, scored.guesses, names),
        "matrix": matrix.tolist() if len(names) <= _MATRIX_CLASSES else [],
        "confusions": sorted(cells, key=lambda cell: -cell[2])[:_CONFUSIONS],
        "mistakes": [
            _card(model, scored, scored.rows[i], scored.guesses[i], scored.sure[i]) for i in worst
        ],
    }


def _points(training: Outcome, names: Sequence[str]) -> list[dict[str, Any]]:
    """Unlabeled images take their predicted class, and lie below the labeled ones."""
    y = training.y
    known = sample(np.flatnonzero(y != UNLABELED), _MAPPED // 2)
    shown = np.append(sample(np.flatnonzero(y == UNLABELED), _MAPPED - len(known)), known)
    classes = np.where(y == UNLABELED, training.guesses, y)
    return [
        {
            "place": place,
            "number": classes[i],
            "labeled": y[i] != UNLABELED,
            "title": f"{training.split.files[training.rows[i]]}: {names[classes[i]]}",
        }
        for i, place in zip(shown, figures.plane(training.codes[shown]), strict=True)
    ]


def _evidence(served: Predictor, outcome: Outcome) -> list[dict[str, Any]]:
    """Images under their heat, taking the predicted classes in turn."""
    order = np.random.default_rng(0).permutation(len(outcome.rows))
    guesses, turns = outcome.guesses[order], np.zeros(len(order), int)
    for number in np.unique(guesses):
        turns[guesses == number] = np.arange((guesses == number).sum())
    shown = order[np.argsort(turns, kind="stable")[:_OVERLAYS]]
    split, rows = outcome.split, outcome.rows[shown[np.argsort(outcome.guesses[shown])]]
    return [overlays.card(served, split.x[row]) | {"file": split.files[row]} for row in rows]


def write_report(
    path: Path,
    model: Any,
    served: Predictor,
    metrics: dict[str, Any],
    training: Outcome,
    scored: Outcome | None,
) -> None:
    """`training` is a sample of the training images, and `scored` the held-out ones, if any."""
    source, doubted = scored or training, suspects.find(model, training)
    rendering.write_page(
        path,
        "labels.html",
        model,
        metrics,
        source.split.x[sample(source.rows, rendering.RECONSTRUCTIONS)],
        names=model.class_names,
        no_estimate=NO_ESTIMATE,
        verdict=metrics.get("comparison") and scores.verdict(metrics["comparison"]),
        held_out=scored and _held_out(model, scored),
        suspects=[_card(model, training, *suspect) for suspect in doubted[:_THUMBNAILS]],
        evidence=_evidence(served, source) if served.has_heat else [],
        solved=bool(model.readout),
        looked_at=int((training.y != UNLABELED).sum()),
        points=_points(training, model.class_names),
    )
