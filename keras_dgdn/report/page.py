"""A classifier's `report.html`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dgdn_runtime.metadata import Metadata
from dgdn_runtime.predictor import Predictor
from dgdn_runtime.rule import Rule
from keras_dgdn.data import tags
from keras_dgdn.data.images import UNLABELED, is_labeled, sample
from keras_dgdn.data.splitting import NO_ESTIMATE
from keras_dgdn.judging import estimates, scores, suspects
from keras_dgdn.judging.decider import CHOSE_WEIGHTS
from keras_dgdn.judging.held_out import VALIDATION, HeldOut
from keras_dgdn.judging.outcome import Outcome
from keras_dgdn.learning.closed_form import explained
from keras_dgdn.report import briefing, choices, overlays, rendering
from keras_dgdn.report.basis import Basis, Scored
from keras_dgdn.report.presenter import Trained
from keras_dgdn.solved.model import SolvedModel
from keras_dgdn.tracing import numpy_ops
from keras_dgdn.trained_model import TrainedModel

_CARDS, _CLASSES_TO_CHOOSE_FOR = 12, 3
# With more classes, the confusion matrix is given as a list of its largest cells.
_MATRIX_CLASSES, _CONFUSIONS = 30, 50


def _held_out_heat(trained: Trained, unseen: Outcome, place: int) -> np.ndarray | None:
    """The final model has learned a training image's label, and would show evidence for that."""
    model, held, row = trained.model, trained.model.decider.held_out, int(unseen.rows[place])
    if not (isinstance(model, SolvedModel) and held and held.method != VALIDATION):
        return None
    chosen = explained(numpy_ops, unseen.probabilities[[place]], unseen.rule or Rule())
    return model.held_out_heat(row, unseen.split.x[row], chosen)


def _cards(trained: Trained, unseen: Outcome, places: np.ndarray) -> list[dict[str, Any]]:
    """Images with their labels and their held-out answers, and the heat behind those answers."""
    served, rule, cards = trained.served, unseen.rule or Rule(), []
    guesses, shares = unseen.guesses, rule.confidence(unseen.probabilities)

    def named(label: Any) -> str:
        return ", ".join(served.class_names[number] for number in rule.numbers(label)) or tags.NONE

    for place in places:
        card = overlays.card(served, unseen.split, unseen.rows[place])
        if unseen.split is trained.data.train:
            heat = _held_out_heat(trained, unseen, place)
            card |= {"heat": overlays.embedded_glow(heat), "boxes": []}
        words = {"label": named(unseen.y[place]), "other": named(guesses[place])}
        cards.append(
            card
            | words
            | {
                "share": shares[place],
                "probabilities": unseen.probabilities[place],
                "guess": guesses[place],
            }
        )
    return cards


def _confusion(y: np.ndarray, guesses: np.ndarray, names: Sequence[str]) -> dict[str, Any]:
    matrix = np.zeros((len(names), len(names)), int)
    np.add.at(matrix, (y, guesses), 1)
    cells = [(names[a], names[b], matrix[a, b]) for a, b in np.argwhere(matrix) if a != b]
    return {
        "matrix": matrix.tolist() if len(names) <= _MATRIX_CLASSES else [],
        "cells": sorted(cells, key=lambda cell: -cell[2])[:_CONFUSIONS],
    }


def _mistakes(trained: Trained, scored: Outcome) -> list[dict[str, Any]]:
    wrong = np.flatnonzero(~scored.right)
    shares = (scored.rule or Rule()).confidence(scored.probabilities)
    return _cards(trained, scored, wrong[np.argsort(-shares[wrong], kind="stable")][: 2 * _CARDS])


def _evidence(served: Predictor, outcome: Outcome) -> list[dict[str, Any]]:
    """Images under their heat, taking the predicted classes in turn."""
    order = np.random.default_rng(0).permutation(len(outcome.rows))
    guesses, turns = outcome.probabilities.argmax(axis=1)[order], np.zeros(len(order), int)
    for number in np.unique(guesses):
        turns[guesses == number] = np.arange((guesses == number).sum())
    shown = np.argsort(turns, kind="stable")[:_CARDS]
    rows = outcome.rows[order[shown[np.argsort(guesses[shown])]]]
    return [overlays.card(served, outcome.split, row) for row in rows]


def _lead(held: HeldOut | None, tested: int) -> str | None:
    """The key of the figures that rest on the most images."""
    return "estimate" if held and len(held.y) > tested else "test" if tested else None


def _suspects(trained: Trained, training: Outcome) -> Outcome:
    """Answers for training images that did not come from those images' own labels.

    They are those of cross-validation or else, with one class an image, the neighbours' votes.
    """
    held, rule = trained.model.decider.held_out, (training.rule or Rule()).plain()
    if held and held.method != VALIDATION:
        return Outcome(training.split, held.rows, rule, held.probabilities)
    if training.y.ndim == 2 or len(training.rows) < 2:
        return Outcome(training.split, training.rows[:0], rule, training.probabilities[:0])
    points, drawing = training.code, trained.drawing
    if drawing:
        points = training.split.in_chunks(drawing.lower_maps, training.rows)
    classes = np.where(training.y == UNLABELED, training.guesses, training.y)
    return Outcome(training.split, training.rows, rule, suspects.votes(points, classes))


def _recall_choices(
    held: HeldOut, about: Metadata, numbers: Sequence[int], run: Path
) -> dict[str, Any]:
    names, rule = about.class_names, about.rule or Rule()
    shown = numbers[: 1 if len(names) == 2 and not about.multi_label else _CLASSES_TO_CHOOSE_FOR]
    return {names[number]: choices.for_recall(held, names, rule, number, run) for number in shown}


def _present(held: HeldOut, names: Sequence[str], rule: Rule) -> dict[str, Any]:
    """The model's own row in each table of thresholds. Its share is None if none was promised."""
    shares = {number: share for number, _, share in rule.catches}
    recalls = {
        name: (shares.get(number), choices.false_alarms_of(held, rule, number))
        for number, name in enumerate(names)
    }
    return {"recalls": recalls, "error": (rule.max_error, choices.unsure_of(held, rule))}


def pictures(
    trained: Trained, training: Outcome, test: Outcome | None, held: HeldOut | None
) -> dict[str, Any]:
    """Draw all that needs the images.

    `training` has the answers for a sample of them, and `held` those that give the estimate.
    """
    (data, model, served, *_), judged = trained, test
    rule = model.decider.rule or Rule()
    if held and _lead(held, len(test.rows) if test else 0) == "estimate":
        split = (data.reserved or data.validation) if held.method == VALIDATION else data.train
        assert split
        judged = Outcome(split, held.rows, estimates.as_if_new(rule), held.probabilities)
    source, unseen = judged or training, _suspects(trained, training)
    doubted = suspects.find(unseen.probabilities, unseen.y, unseen.rule or Rule())
    originals = source.split.x[sample(source.rows, rendering.RECONSTRUCTIONS)]
    return {
        "pairs": rendering.redrawn(trained.drawing, originals),
        "mistakes": _mistakes(trained, judged) if judged else [],
        "suspects": _cards(trained, unseen, doubted[:_CARDS]),
        "evidence": _evidence(served, test or training) if served.has_heat else [],
        "looked_at": int(is_labeled(unseen.y).sum()),
    }


def _still_given(card: dict[str, Any], rule: Rule, answer: Any) -> bool:
    """A card shows the heat of one answer, which new thresholds may have changed."""
    return np.array_equal(rule.choose(np.array([card["probabilities"]], "float32"))[0], answer)


def _judged(
    part: str, basis: Basis, model: TrainedModel, found: dict[str, Any], run: Path
) -> dict[str, Any]:
    """What the page says of the held-out images, whose scores are `found`."""
    about, held = model.metadata(), model.decider.held_out
    names, rule = about.class_names, about.rule or Rule()
    if held and part == "estimate":
        scored, worth = Scored(held.y, held.units, held.probabilities), estimates.worth_of(held)
        applied = estimates.as_if_new(rule)
    else:
        scored, worth, applied = basis.splits[part], 1.0, rule
    sought, guesses = briefing.sought(found, rule), applied.choose(scored.probabilities)
    shown = briefing.figures(scored, applied, names, next(iter(sought), None), worth)
    held = None if model.decider.chose_weights else held
    return {
        "part": part,
        "confusion": not about.multi_label and _confusion(scored.y, guesses, names),
        "mistakes": [
            card for card in basis.shown["mistakes"] if _still_given(card, applied, card["guess"])
        ],
        "figures": shown,
        "guessing": briefing.against_guessing(found, rule),
        "next": briefing.next_step(found, shown, rule, bool(model.backbone))
        if not model.decider.chose_weights
        else CHOSE_WEIGHTS,
        "recalls": held and _recall_choices(held, about, sought, run),
        "present": held and _present(held, names, rule),
        "errors": held and choices.for_error(held, names, rule, run),
    }


def write_report(path: Path, basis: Basis, model: TrainedModel, metrics: dict[str, Any]) -> None:
    """Write the page for the model's present thresholds."""
    about, test = model.metadata(), basis.splits.get("test")
    held = model.decider.held_out if "estimate" in metrics else None
    part = _lead(held, len(test.y) if test else 0)
    evidence = [
        card
        for card in basis.shown["evidence"]
        if about.multi_label
        or _still_given(
            card["said"], about.rule or Rule(), about.class_names.index(card["said"]["label"])
        )
    ]
    rendering.write_page(
        path,
        "labels.html",
        metrics,
        **basis.shown | {"evidence": evidence},
        names=about.class_names,
        no_estimate=NO_ESTIMATE,
        verdict=metrics.get("comparison") and scores.verdict(metrics["comparison"]),
        judged=part and _judged(part, basis, model, metrics[part], path.parent),
    )
