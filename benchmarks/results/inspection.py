"""Inspection from good images, with default settings, beside PatchCore on the same split.

Usage: python -m benchmarks.results.inspection DATA [--cases alone few] [--sets screw] [--seeds 0]

DATA has the folders screw, tiles, casting, kolektor and bottle. Finished runs are kept in `--runs`,
so the same command goes on after a stop. PatchCore needs `pip install torch timm`.
"""

import argparse
import functools
import json
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage
from sklearn.metrics import roc_auc_score

import keras_dgdn as dgdn
from benchmarks.common import flags
from benchmarks.results import baselines
from benchmarks.results.students import finished
from benchmarks.sets import inspection
from benchmarks.sets.inspection import Row, some
from dgdn_runtime import Prediction, Tally
from dgdn_runtime.preprocessing import Preprocessing
from keras_dgdn.learners.teachers import costs
from keras_dgdn.using import opening

CASES = ("alone", "patchcore", "few", "products", "faulty", "labels", "misses", "drift", "student")
_FEW, _FAULTY, _LABELS, _MISSES, _BATCH = 8, 0.05, 100, 22, 20
# With several products, each gives at most so many good images, and so many of each class to score.
_PRODUCTS, _EACH, _SCORED = ("screw", "tiles", "casting", "bottle"), 200, 100


def _flagged(result: Prediction) -> bool:
    return bool(result.novel) if result.label is None else result.label != "good"


def _score(result: Prediction) -> float:
    if result.probabilities is None:
        return result.novelty or 0.0
    return float(np.log(result.probabilities[0] + 1e-30) - np.log(result.probabilities[1] + 1e-30))


def _on_mask(result: Prediction, path: Path) -> tuple[bool, float]:
    """Whether any box touches the mask, and the IoU of the outlines with it."""
    with Image.open(path) as file:
        mask, drawn = np.asarray(file.convert("L")) > 0, Image.new("1", file.size)
    regions = result.regions or []
    for region in (each for each in regions if len(each.outline) > 1):
        ImageDraw.Draw(drawn).polygon(region.outline, 1)
    touches = any(mask[r.box[1] : r.box[3], r.box[0] : r.box[2]].any() for r in regions)
    return touches, np.sum(mask & np.asarray(drawn)) / max(np.sum(mask | np.asarray(drawn)), 1)


class Bench:
    """Each case trains on some rows of one set, and prints its figures."""

    def __init__(self, args: argparse.Namespace, name: str, seed: int) -> None:
        self.args, self.name, self.seed = args, name, seed
        self.table = inspection.rows(args.data, name, args.validation)
        self.good, self.test = some(self.table, "train", "good"), some(self.table, "test")

    def _folder(self, case: str) -> Path:
        return self.args.runs / f"{self.name}-{case}{'-validation' * self.args.validation}"

    def _train(self, case: str, table: list[Row], **keywords: Any) -> dgdn.Run:
        given = inspection.lay_out(self.args.data, table, folder := self._folder(case))
        return finished(folder / "run", functools.partial(dgdn.train, *given, **keywords))

    def _answers(self, run: dgdn.Run, test: list[Row]) -> list[Prediction]:
        served = opening.open_predictor(run.path / "model.onnx", known_images=True)
        return served.predict([self.args.data / row["file"] for row in test])

    def _show(self, case: str, run: dgdn.Run, test: list[Row], **more: Any) -> None:
        results, faulty = self._answers(run, test), np.array([r["label"] != "good" for r in test])
        flagged = np.array(list(map(_flagged, results)))
        found = {"AUROC": roc_auc_score(faulty, list(map(_score, results)))}
        found |= {"caught": flagged[faulty].mean(), "false alarms": flagged[~faulty].mean()}
        masks = [inspection.mask_of(self.args.data, row) for row in test]
        if rows := [row for row in np.flatnonzero(faulty & flagged) if masks[row].exists()]:
            means = np.mean([_on_mask(results[row], masks[row]) for row in rows], axis=0)
            found |= dict(zip(("box on mask", "IoU"), means, strict=True))
        found = {key: round(float(value), 3) for key, value in found.items()}
        found |= {key: len(run.metrics.get(key, ())) for key in ("strays", "products")}
        found |= {key: run.metrics[key] for key in ("image_shape", "seconds")}
        print(f"{self.name}, {case}: {json.dumps(found | more)}", flush=True)

    @functools.cached_property
    def _alone(self) -> dgdn.Run:
        return self._train("alone", self.good + self.test)

    def alone(self) -> None:
        """All the good training images."""
        self._show("alone", self._alone, self.test, **costs(self._alone.path / "model.onnx")[0])

    def patchcore(self) -> None:
        """PatchCore on the same images."""
        read = Preprocessing((224, 224, 3), 0.0, 255.0, 255.0).read
        good, test = (
            np.stack([read(self.args.data / row["file"]) for row in rows])
            for rows in (self.good, self.test)
        )
        scores = baselines.patchcore(good, test, self.seed)
        found = roc_auc_score([row["label"] != "good" for row in self.test], scores)
        print(f"{self.name}, PatchCore, seed {self.seed}: AUROC {found:.3f}", flush=True)

    def few(self) -> None:
        """A few good images."""
        case, good = f"few-{self.seed}", some(self.table, "train", "good", _FEW, self.seed)
        self._show(case, self._train(case, good + self.test), self.test)

    def _as_product(self) -> tuple[list[Row], list[Row]]:
        test = [some(self.table, "test", label, _SCORED) for label in ("good", "defect")]
        return some(self.table, "train", "good", _EACH), test[0] + test[1]

    def products(self) -> None:
        """This set among four products, beside a model of its own."""
        if self.name in _PRODUCTS:
            others = [Bench(self.args, name, self.seed) for name in _PRODUCTS]
            table = [row for each in others for rows in Bench._as_product(each) for row in rows]
            good, test = self._as_product()
            self._show("its own", self._train("own", good + test), test)
            self._show("among four", Bench._train(others[0], "products", table), test)

    def faulty(self) -> None:
        """Some faulty images among the good ones. Test images serve where a set has no others."""
        count, case = round(len(self.good) * _FAULTY / (1 - _FAULTY)), f"faulty-{self.seed}"
        strays = some(self.table, "train", "defect", count, self.seed)
        strays = strays or some(self.table, "test", "defect", count, self.seed)
        test = [row for row in self.test if row not in strays]
        table = self.good + [row | {"label": "good", "split": "train"} for row in strays] + test
        self._show(case, self._train(case, table), test)
        self._show(f"{case}, clean", self._alone, test)

    def labels(self) -> None:
        """Labels at random, the other images unlabeled, and a promise to find 90% of defects."""
        case, known = f"labels-{self.seed}", some(self.table, "train", "", _LABELS, self.seed)
        table = [row if row in known else row | {"label": ""} for row in some(self.table, "train")]
        self._show(case, self._train(case, table + self.test, recall="defect=0.9"), self.test)

    def misses(self) -> None:
        """The good images, and a second folder of defects that their model has missed."""
        case, defects = f"misses-{self.seed}", some(self.table, "train", "defect", 80, self.seed)
        said = self._answers(self._alone, defects)
        missed = [row for row, each in zip(defects, said, strict=True) if not each.novel][:_MISSES]
        if missed:
            first = inspection.lay_out(self.args.data, self.good + self.test, self._folder("alone"))
            second = inspection.lay_out(self.args.data, missed, folder := self._folder(case))
            train = functools.partial(dgdn.train, *zip(first, second, strict=True))
            self._show(case, finished(folder / "run", train), self.test, misses=len(missed))

    def drift(self) -> None:
        """Which batches of test images are reported as drift."""
        served = opening.open_predictor(self._alone.path / "model.onnx", known_images=True)
        good, defects = (
            np.stack([served.read(self.args.data / row["file"]) for row in rows])
            for rows in (some(self.table, "test", label, _BATCH) for label in ("good", "defect"))
        )
        blur, random = max(good.shape[1:3]) / 75, np.random.default_rng(self.seed)
        batches = {"good": good, "defects": defects, "dark": good * 0.4}
        batches["blurred"] = ndimage.gaussian_filter(good, blur, axes=(1, 2))
        batches["noisy"] = (good + random.normal(0, 12, good.shape)).clip(0, 255)
        for name, batch in batches.items():
            tally = Tally(served)
            for result in served.predict(batch.astype("uint8")):
                tally.add(result)
            found = {key: getattr(tally, key) for key in ("images", "novel", "changed", "drifted")}
            print(f"{self.name}, {name}: {json.dumps(found)}", flush=True)

    def student(self) -> None:
        """A student of the first case's model. It sees any training defects, without labels."""
        table = [row | {"label": ""} for row in some(self.table, "train", "defect")]
        folder = self._folder(case := f"student-{self.seed}")
        given = inspection.lay_out(self.args.data, self.good + table + self.test, folder)
        distill = functools.partial(dgdn.distill, self._alone, *given, seed=self.seed)
        both = (run := finished(folder / "run", distill)).metrics["distillation"]
        faster = round(both["teacher"]["milliseconds"] / both["student"]["milliseconds"])
        self._show(case, run, self.test, faster=faster, bytes=both["student"]["bytes"])


def main() -> None:
    parser = flags.parser(__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--cases", nargs="+", default=CASES, choices=CASES)
    parser.add_argument("--sets", nargs="+", default=inspection.NAMES, choices=inspection.NAMES)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--runs", type=Path, default=Path("runs", "inspection"))
    args = flags.parse(parser)
    for case in args.cases:
        for name in args.sets:
            for seed in args.seeds[: 1 if case in ("alone", "products") else None]:
                getattr(Bench(args, name, seed), case)()


if __name__ == "__main__":
    main()
