"""Scoring a model of numbers, and plotting its answers against the truth."""

import io
from collections.abc import Iterable
from typing import Any

import numpy as np

from dgdn_runtime import Prediction
from dgdn_runtime.predictor import Predictor
from keras_dgdn.data.images import Files, Split, sample
from keras_dgdn.judging import numbers
from keras_dgdn.judging.numbers import Estimates
from keras_dgdn.report.heads import HeadPresenter
from keras_dgdn.report.presenter import Trained
from keras_dgdn.solved.heads import HeadModel

_PLOTTED, _CARDS = 400, 10


def plot(answers: Estimates, name: str) -> Any:
    """Draw each answer with its interval over the true number, as a Pillow image."""
    from matplotlib.figure import Figure
    from PIL import Image

    truth, values, intervals, _ = (
        each[sample(np.arange(len(answers.truth)), _PLOTTED)] for each in answers
    )
    axes = (figure := Figure(figsize=(5, 5), dpi=120, layout="constrained")).add_subplot()
    axes.vlines(truth, *intervals.T, color="#0b4aa8", alpha=0.15, label="Its interval")
    axes.plot(truth, values, ".", color="#0b4aa8", label="An image")
    ends = [min(truth.min(), intervals.min()), max(truth.max(), intervals.max())]
    axes.plot(ends, ends, color="black", linewidth=0.8, label="A perfect answer")
    axes.axhline(np.median(answers.truth), color="grey", linestyle=":", label="The median")
    # The name is the user's text, and the font may lack its letters.
    word = name if name.isascii() and name.isprintable() else "number"
    axes.set_xlabel(f"True {word}", parse_math=False)
    axes.set_ylabel(f"The model's {word}", parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper left")
    figure.savefig(data := io.BytesIO(), format="png")
    return Image.open(data)


def _answers(results: Iterable[Prediction], files: Files) -> Estimates:
    entries = map(files.entry, range(len(files)))
    truth = [own.one("SELECT label FROM images WHERE id = ?", image) for own, image in entries]
    return Estimates.of(results, np.array(truth, float), files.grouping().units)


def _page(served: Predictor, answers: Estimates, split: Split, rows: np.ndarray) -> dict[str, Any]:
    from keras_dgdn.report import figures, overlays

    worst = np.argsort(-np.abs(answers.values - answers.truth), kind="stable")[:_CARDS]
    cards = [
        overlays.card(served, split, rows[n])
        | {"truth": answers.truth[n], "value": answers.values[n]}
        for n in worst
    ]
    return {
        "plot": figures.embedded(plot(answers, served.metadata.number_names[0])),
        "cards": cards,
    }


class NumberPresenter(HeadPresenter):
    """Sets a model beside always answering the median."""

    template = "numbers.html"

    def _estimated(self, trained: Trained) -> tuple[dict[str, Any], dict[str, Any]]:
        model = trained.model
        assert isinstance(model, HeadModel)
        answers, rows, method = model.held
        shown = _page(trained.served, answers, trained.data.train, model.rows[rows])
        return numbers.score(answers) | {"method": method}, shown

    def _scored(
        self, served: Predictor, results: Iterable[Prediction], files: Files
    ) -> dict[str, Any]:
        return numbers.score(_answers(results, files))

    def _shown(self, served: Predictor, split: Split, rows: np.ndarray) -> dict[str, Any]:
        results = served.stream(split.x[row] for row in rows)
        return _page(served, _answers(results, split.files.subset(rows)), split, rows)

    def _words(self, found: dict[str, Any]) -> str:
        return numbers.describe(found)
