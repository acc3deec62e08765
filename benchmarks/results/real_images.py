"""The headline table: keras-dgdn on six sets, beside what a user would otherwise try.

Usage: python -m benchmarks.results.real_images DATA cifar10.npz [--sets tiles] [--labels 10 good]

DATA has the folders steel, tiles, solar, caltech101 and mnist. Each run is added to `--results` as
it ends, so the same command goes on after a stop. The baselines `resnet` and `patchcore` need
`pip install torch timm`. The seconds are CPU time. For the methods on the backbone they leave out
its features, which all of them share, and whose time is printed once.
"""

import argparse
import functools
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy import ndimage
from sklearn.metrics import roc_auc_score

import keras_dgdn as dgdn
from benchmarks.common import flags
from benchmarks.common.closed_form import last_summary
from benchmarks.results import baselines
from benchmarks.sets import real
from benchmarks.sets.real import RealSet
from keras_dgdn.model_predictor import ModelPredictor

WITH_LABELS = ("ours", "probe", "spread-probe", "resnet", "scratch", "scratch-labels-alone")
GOOD_ALONE = ("ours", "patchcore", "scratch")
_MASK_SIDE = 128


class Bench:
    """The methods on one set. Each gives a row of figures for a draw of the labels."""

    def __init__(self, args: argparse.Namespace, name: str) -> None:
        self.args, self.name = args, name
        self._load = functools.partial(real.load, args.data, args.cifar10, name)

    @functools.cached_property
    def small(self) -> RealSet:
        """The set as a model from scratch reads it."""
        return self._load(None, self.args.validation, self.args.size)

    @functools.cached_property
    def large(self) -> RealSet:
        """The set as a model on a backbone reads it."""
        return self._load(self.args.backbone, self.args.validation, self.args.size)

    @functools.cached_property
    def features(self) -> list[np.ndarray]:
        """The last stage's class token and mean patch, of the training and the scored images."""
        data, started = self.large, time.process_time()
        model: Any = dgdn.ImageVAE(data.x.shape[1:], backbone=self.args.backbone)
        rows = (model.modelled.inputs(x, keep=True) for x in (data.x, data.x_scored))
        found = [each[:, last_summary(model.backbone)] for each in rows]
        print(f"{self.name}: {time.process_time() - started:.0f} s for features not yet cached")
        return found

    def _on_masks(self, results: list[Any], found: np.ndarray) -> dict[str, float]:
        """How often a found defect's hottest place is within a sixteenth of a side of its mask."""
        folder, hits = self.args.data / self.name / "masks", []
        for row in np.flatnonzero(found) if folder.is_dir() else ():
            with Image.open(folder / f"{Path(self.large.scored_files[row]).stem}.png") as file:
                mask = file.convert("F").resize((_MASK_SIDE,) * 2, Image.Resampling.BOX)
            near = ndimage.maximum_filter(np.asarray(mask) > 0, _MASK_SIDE // 8 + 1)
            heat = results[row].heat
            place = (np.array(np.unravel_index(heat.argmax(), heat.shape)) + 0.5) / heat.shape
            hits.append(near[tuple((place * _MASK_SIDE).astype(int))])
        return {"on mask": float(np.mean(hits))} if hits else {}

    @staticmethod
    def _scored(probabilities: np.ndarray, data: RealSet) -> dict[str, float]:
        truth = data.y_scored
        row = {"error": float(np.mean(probabilities.argmax(axis=1) != truth))}
        if probabilities.shape[1] == 2:
            row["AUROC"] = roc_auc_score(truth, probabilities[:, 1] - probabilities[:, 0])
        return row

    def _answers(self, model: Any, data: RealSet) -> dict[str, float]:
        results = ModelPredictor(model).predict(data.x_scored)
        defects = np.array([each.label == "defect" for each in results])
        found = defects & (np.array(data.class_names)[data.y_scored] == "defect")
        row = self._scored(np.array([each.probabilities for each in results]), data)
        return row | self._on_masks(results, found)

    def _model(self, data: RealSet, seed: int, **others: Any) -> Any:
        recipe = dgdn.Recipe(**self.args.changes)
        return dgdn.LabeledVAE(
            data.x.shape[1:], data.class_names, recipe=recipe, seed=seed, **others
        )

    def with_labels(self, method: str, y: np.ndarray, seed: int) -> dict[str, float]:
        """One run's figures."""
        if method.endswith("probe"):
            probe = baselines.linear_probe if method == "probe" else baselines.spread_probe
            return self._scored(probe(self.features[0], y, self.features[1]), self.large)
        if method == "resnet":
            return self._scored(baselines.tuned_resnet(self.large, y, seed), self.large)
        if method == "ours":
            model = self._model(self.large, seed, backbone=self.args.backbone)
            model.fit(self.large.x, y, verbose=0)
            return self._answers(model, self.large)
        rows = y >= 0 if method.endswith("alone") else slice(None)
        model = self._model(self.small, seed, architecture=self.args.architecture)
        model.summarizes = False
        model.fit(self.small.x[rows], y[rows], steps=self.args.steps, verbose=0)
        return self._answers(model, self.small)

    def good_alone(self, method: str, seed: int) -> dict[str, float]:
        """One run's figures, from the good training images."""
        data = self.small if method == "scratch" else self.large
        number = data.class_names.index("good")
        good, defective = data.x[data.y == number], data.y_scored != number
        if method == "patchcore":
            return {
                "AUROC": roc_auc_score(defective, baselines.patchcore(good, data.x_scored, seed))
            }
        on = {"backbone": self.args.backbone} if method == "ours" else {}
        model = dgdn.ImageVAE(good.shape[1:], seed=seed, **on)
        length: dict[str, Any] = {} if on else {"steps": self.args.steps, "validation_split": 0.2}
        model.fit(good, verbose=0, **length)
        model.modelled.keep(data.x_scored)
        results = ModelPredictor(model, novelty=True).predict(data.x_scored)
        flagged = np.array([each.novel for each in results])
        return {
            "AUROC": roc_auc_score(defective, [each.novelty for each in results]),
            "false alarms": flagged[~defective].mean(),
            "caught": flagged[defective].mean(),
        } | self._on_masks(results, flagged & defective)

    def runs(self, labels: str) -> dict[tuple[str, int], Callable[[], dict[str, float]]]:
        """The runs for this many labels, by method and seed."""
        if labels in ("good", "100 at random") and self.name not in ("tiles", "solar"):
            return {}
        chosen = [
            m for m in self.args.methods if m in (GOOD_ALONE if labels == "good" else WITH_LABELS)
        ]

        def run(method: str, seed: int) -> dict[str, float]:
            data = self.small if method.startswith("scratch") else self.large
            y = None if labels == "good" else data.draw(labels, seed)
            if y is not None and method in WITH_LABELS[:3]:
                assert self.features  # They are computed before the clock starts.
            started = time.process_time()
            row = self.good_alone(method, seed) if y is None else self.with_labels(method, y, seed)
            return {"seconds": time.process_time() - started} | row

        seeds = self.args.seeds[:1] if labels == "all" else self.args.seeds
        return {(m, seed): functools.partial(run, m, seed) for m in chosen for seed in seeds}


def summary(rows: list[dict[str, float]]) -> str:
    """Each figure's mean and standard deviation over the draws."""
    cells = []
    for name in dict.fromkeys(name for row in rows for name in row if name != "seconds"):
        values = np.array([row[name] for row in rows if name in row])
        form = ".3f" if name == "AUROC" else ".1%"
        spread = f" ± {values.std(ddof=1):{form}}" if len(values) > 1 else ""
        cells.append(f"{name} {values.mean():{form}}{spread}")
    return ", ".join([*cells, f"{np.mean([row['seconds'] for row in rows]):.0f} s"])


def main() -> None:
    parser = flags.parser(__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("cifar10", type=Path, help=flags.NPZ)
    parser.add_argument("--sets", nargs="+", default=real.NAMES)
    usual = ["2", "10", "30", "100 at random", "good"]
    parser.add_argument("--labels", nargs="+", default=usual, help="a number a class, or 'all'")
    methods = [*WITH_LABELS, "patchcore"]
    parser.add_argument("--methods", nargs="+", default=methods, choices=methods)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--backbone", default=flags.BACKBONE)
    parser.add_argument("--size", type=int, help="the longer side to read files at")
    parser.add_argument("--architecture", help="from scratch, in place of the usual network")
    parser.add_argument("--steps", type=int, help="from scratch, in place of the usual length")
    parser.add_argument("--results", type=Path, default=Path("real-images.jsonl"))
    args = flags.parse(parser)
    settings = [args.validation, args.backbone, args.size, args.steps, args.set]
    settings += [args.architecture] * bool(args.architecture)
    args.results.touch()
    done = dict(map(json.loads, args.results.read_text().splitlines()))
    for name in args.sets:
        bench = Bench(args, name)
        for labels in args.labels:
            table: dict[str, list[dict[str, float]]] = {}
            for (method, seed), run in bench.runs(labels).items():
                if (key := json.dumps([name, labels, method, seed, *settings])) not in done:
                    done[key] = run()
                    with args.results.open("a") as file:
                        print(json.dumps([key, done[key]]), file=file)
                table.setdefault(method, []).append(done[key])
            for method, rows in table.items():
                print(f"{name}, {labels}, {method}: {summary(rows)}", flush=True)


if __name__ == "__main__":
    main()
