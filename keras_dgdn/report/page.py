"""A classifier's `report.html`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dgdn_runtime.metadata import Metadata
from dgdn_runtime.predictor import Predictor
from dgdn_runtime.rule import Rule
from keras_dgdn.data import tags
from keras_dgdn.data.images import UNLABELED, ImageSet, is_labeled, sample
from keras_dgdn.data.splitting import NO_ESTIMATE
from keras_dgdn.judging import estimates, scores, suspects
from keras_dgdn.judging.decider import Decider
from keras_dgdn.judging.held_out import VALIDATION, HeldOut
from keras_dgdn.judging.outcome import Outcome
from keras_dgdn.report import briefing, choices, overlays, rendering
from keras_dgdn.report.presenter import Trained

_CARDS, _CLASSES_TO_CHOOSE_FOR = 12, 3
# With more classes, the confusion matrix is given as a list of its largest cells.
_MATRIX_CLASSES, _CONFUSIONS = 30, 50


def _card(served: Predictor, outcome: Outcome, row: int, other: Any, share: float) -> Any:
    def named(label: Any) -> str:
        numbers = (outcome.rule or Rule()).numbers(label)
        return ", ".join(served.class_names[number] for number in numbers) or tags.NONE

    words = {"label": named(outcome.split.labels[row]), "other": named(other), "share": share}
    return overlays.card(served, outcome.split, row) | words


def _confusion(scored: Outcome, names: Sequence[str]) -> dict[str, Any]:
    matrix = np.zeros((len(names), len(names)), int)
    np.add.at(matrix, (scored.y, scored.guesses), 1)
    cells = [(names[a], names[b], matrix[a, b]) for a, b in np.argwhere(matrix) if a != b]
    return {
        "matrix": matrix.tolist() if len(names) <= _MATRIX_CLASSES else [],
        "cells": sorted(cells, key=lambda cell: -cell[2])[:_CONFUSIONS],
    }


def _mistakes(served: Predictor, scored: Outcome) -> dict[str, Any]:
    guesses, wrong = scored.guesses, np.flatnonzero(~scored.right)
    shares = (scored.rule or Rule()).confidence(scored.probabilities)
    worst = wrong[np.argsort(-shares[wrong], kind="stable")][: 2 * _CARDS]
    return {
        "confusion": not served.metadata.multi_label and _confusion(scored, served.class_names),
        "mistakes": [_card(served, scored, scored.rows[i], guesses[i], shares[i]) for i in worst],
    }


def _evidence(served: Predictor, outcome: Outcome) -> list[dict[str, Any]]:
    """Images under their heat, taking the predicted classes in turn."""
    order = np.random.default_rng(0).permutation(len(outcome.rows))
    guesses, turns = outcome.probabilities.argmax(axis=1)[order], np.zeros(len(order), int)
    for number in np.unique(guesses):
        turns[guesses == number] = np.arange((guesses == number).sum())
    shown = np.argsort(turns, kind="stable")[:_CARDS]
    rows = outcome.rows[order[shown[np.argsort(guesses[shown])]]]
    return [overlays.card(served, outcome.split, row) for row in rows]


def _lead(
    decider: Decider, data: ImageSet, metrics: dict[str, Any], test: Outcome | None
) -> tuple[str, Outcome, float] | None:
    """The key of the figures that rest on the most images, those images, and each one's worth."""
    held = decider.held_out
    if test and not (held and len(held.y) > len(test.rows)):
        return "test", test, 1.0
    if not held:
        return None
    split = data.validation if held.method == VALIDATION else data.train
    assert split
    found = Outcome(
        split, held.rows, estimates.as_if_new(decider.rule or Rule()), held.probabilities
    )
    return "estimate", found, estimates.worth_of(held)


def _suspects(trained: Trained, training: Outcome) -> Outcome:
    """Answers for training images that did not come from those images' own labels.

    They are those of cross-validation or else, with one class an image, the neighbours' votes.
    """
    held, rule = trained.model.decider.held_out, type(training.rule or Rule())()
    if held and held.method != VALIDATION:
        return Outcome(training.split, held.rows, rule, held.probabilities)
    if training.y.ndim == 2 or len(training.rows) < 2:
        return Outcome(training.split, training.rows[:0], rule, training.probabilities[:0])
    points, drawing = training.code, trained.drawing
    if drawing:
        points = training.split.in_chunks(drawing.lower_maps, training.rows)
    classes = np.where(training.y == UNLABELED, training.guesses, training.y)
    return Outcome(training.split, training.rows, rule, suspects.votes(points, classes))


def _doubted(served: Predictor, unseen: Outcome) -> list[Any]:
    rule, guesses = unseen.rule or Rule(), unseen.guesses
    shares, found = (
        rule.confidence(unseen.probabilities),
        suspects.find(unseen.probabilities, unseen.y, rule),
    )
    return [_card(served, unseen, unseen.rows[i], guesses[i], shares[i]) for i in found[:_CARDS]]


def _recall_choices(
    held: HeldOut | None, about: Metadata, numbers: Sequence[int], run: Path
) -> dict[str, Any]:
    if not held:
        return {}
    names, plain = about.class_names, type(about.rule or Rule())()
    shown = numbers[: 1 if len(names) == 2 and not about.multi_label else _CLASSES_TO_CHOOSE_FOR]
    return {names[number]: choices.for_recall(held, names, plain, number, run) for number in shown}


def write_report(
    path: Path,
    trained: Trained,
    metrics: dict[str, Any],
    training: Outcome,
    test: Outcome | None,
) -> None:
    """Write the page. `training` has the answers for a sample of the training images."""
    data, model, served, *_ = trained
    names, rule, held = served.class_names, model.decider.rule or Rule(), model.decider.held_out
    source, judged = training, None
    if lead := _lead(model.decider, data, metrics, test):
        part, source, worth = lead
        sought = briefing.sought(metrics[part], rule)
        shown = briefing.figures(source, names, next(iter(sought), None), worth)
        judged = _mistakes(served, source) | {
            "part": part,
            "figures": shown,
            "guessing": briefing.against_guessing(metrics[part], rule),
            "next": briefing.next_step(metrics[part], shown, rule, bool(model.backbone)),
            "recalls": _recall_choices(held, served.metadata, sought, path.parent),
            "errors": held and choices.for_error(held, names, rule, path.parent),
        }
    unseen = _suspects(trained, training)
    rendering.write_page(
        path,
        "labels.html",
        trained.drawing,
        metrics,
        source.split.x[sample(source.rows, rendering.RECONSTRUCTIONS)],
        names=names,
        no_estimate=NO_ESTIMATE,
        verdict=metrics.get("comparison") and scores.verdict(metrics["comparison"]),
        judged=judged,
        suspects=_doubted(served, unseen),
        evidence=_evidence(served, test or training) if served.has_heat else [],
        looked_at=int(is_labeled(unseen.y).sum()),
    )
