"""What the reports of a model of numbers and of a model of outlines share."""

import abc
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dgdn_runtime import Prediction
from dgdn_runtime.predictor import Predictor
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.images import Files, Split
from keras_dgdn.progress.reports import Reporter
from keras_dgdn.report.presenter import Predicting, Presenter, Trained
from keras_dgdn.targets.heads import HeadTarget

_PARTS = {
    "estimate": "By cross-validation",
    "validation": "On the validation split",
    "test": "On the test split",
}


class HeadPresenter(Presenter):
    """The page leads with the figures that rest on the most images."""

    target: HeadTarget
    template: str
    no_estimate = "There is no estimate of the error, since that takes two masks or more."

    @abc.abstractmethod
    def _estimated(self, trained: Trained) -> tuple[dict[str, Any], dict[str, Any]] | None:
        """Give the scores of the images that were hidden in turn, and their part of the page."""

    @abc.abstractmethod
    def _scored(
        self, served: Predictor, results: Iterable[Prediction], files: Files
    ) -> dict[str, Any]:
        """Score the results for these files."""

    @abc.abstractmethod
    def _shown(self, served: Predictor, split: Split, rows: np.ndarray) -> dict[str, Any]:
        """Give the page's values for these rows of a held-out split."""

    def conclude(self, trained: Trained, metrics: dict[str, Any], report: Path) -> None:
        from keras_dgdn.report import rendering

        data, served, shown = trained.data, trained.served, dict[str, Any]()
        if estimated := self._estimated(trained):
            metrics["estimate"], shown = estimated
        lead = "estimate" if estimated else None
        for name, split in (("validation", data.validation), ("test", data.test)):
            if split:
                rows = split.labeled()
                results = served.stream(split.files.path(row) or split.x[row] for row in rows)
                metrics[name] = self._scored(served, results, split.files.subset(rows))
                if not lead or len(rows) >= metrics[lead]["images"]:
                    lead, shown = name, self._shown(served, split, rows)
        metrics["warnings"] = list(metrics[lead]["warnings"]) if lead else []
        rendering.write_page(
            report,
            self.template,
            metrics,
            pairs=[],
            lead=lead,
            parts=_PARTS,
            shown=shown,
            no_estimate=self.no_estimate,
        )

    def summarize(self, metrics: dict[str, Any]) -> list[str]:
        lines = [
            f"{words}: {self._words(metrics[name])}"
            for name, words in _PARTS.items()
            if name in metrics
        ]
        return lines or [self.no_estimate]

    def score(
        self,
        predictor: Predictor,
        catalogue: Catalogue,
        images: Sequence[int],
        predicting: Predicting,
        reporter: Reporter,
    ) -> dict[str, Any]:
        said, scored = zip(*predicting(), strict=True)
        found = self._scored(predictor, said, Files(catalogue, np.array(scored)))
        for warning in found["warnings"]:
            reporter.warn(warning)
        return found

    @abc.abstractmethod
    def _words(self, found: dict[str, Any]) -> str:
        """Put scores in words that follow a colon."""

    def describe(self, found: dict[str, Any]) -> str:
        return f"The score: {self._words(found)}"
