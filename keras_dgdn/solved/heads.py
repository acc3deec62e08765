"""Models that are one small formula on a backbone's features: those of numbers and of outlines."""

import dataclasses
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dgdn_runtime import InputError
from dgdn_runtime.metadata import Metadata
from dgdn_runtime.preprocessing import Preprocessing
from keras_dgdn import keras_archive, migrating
from keras_dgdn.data.folds import Folds
from keras_dgdn.data.images import Grouping, Images, Track, sample, untracked
from keras_dgdn.features import keys
from keras_dgdn.features.cache import open_cache
from keras_dgdn.features.depths import DepthMaps, DepthMeans
from keras_dgdn.judging import numbers
from keras_dgdn.judging import outlines as judging
from keras_dgdn.judging.decider import Decider
from keras_dgdn.learning import outlines, strokes
from keras_dgdn.learning.numbers import Line, NumberLearner
from keras_dgdn.tracing import numpy_ops
from keras_dgdn.trained_model import Answerer

if TYPE_CHECKING:
    import onnx

# A model learns from at most so many masks, or fewer if their features would take more bytes.
_MOST_MASKS, _MOST_BYTES = 60, 600_000_000
_SCALE = "preprocessing.json"


class Problem(NamedTuple):
    """What a formula is solved from. `truth` gives the number or the mask of a row."""

    features: Images
    truth: Callable[[int], Any]
    folds: Folds
    classes: int
    seed: int


def _solve_numbers(backbone: DepthMeans, problem: Problem) -> tuple[Line, Any]:
    truth = np.array(list(map(problem.truth, range(len(problem.features)))), float)
    learner = NumberLearner(problem.features[:], backbone.depths, truth)
    line, *held = numbers.solve(learner, truth, problem.folds)
    return line, held


def _solve_outlines(backbone: DepthMaps, problem: Problem) -> tuple[outlines.Outliner, Any]:
    features, truth, folds, classes, seed = problem
    examples = [
        outlines.Example(backbone, features[row], truth(row), classes)
        for row in range(len(features))
    ]
    if np.count_nonzero(sum(each.counts for each in examples)) < 2:
        raise InputError(
            "Expected masks that mark two classes, or one class and the background. Found one."
        )
    held = judging.cross_validate(backbone, examples, folds, seed)
    return strokes.fit(backbone, examples, folds.units, seed), held


class HeadKind(NamedTuple):
    """One kind of such a model.

    Attributes:
        model: The name of the class that its file opens as in Keras.
        names: The field of `Metadata` that names what it gives.
        formula: The named tuple of its arrays, which has the methods `outputs` and `stated`.
        solve: Gives that formula, and its answers for images that were hidden from it.
        most: Says from how many images it learns at most, by the size of one's features.
    """

    model: str
    names: str
    backbone: Any
    formula: Any
    solve: Callable[[Any, Problem], tuple[Any, Any]]
    most: Callable[[int], int]


HEADS = {
    "numbers": HeadKind(
        "NumberModel", "number_names", DepthMeans, Line, _solve_numbers, lambda _: 20_000
    ),
    "masks": HeadKind(
        "OutlineModel",
        "outline_names",
        DepthMaps,
        outlines.Outliner,
        _solve_outlines,
        lambda size: max(2, min(_MOST_MASKS, _MOST_BYTES // (4 * size))),
    ),
}


@dataclasses.dataclass
class HeadModel:
    """A `TrainedModel`.

    Attributes:
        names: The name of its number, or that of each class in its masks.
        rows: In the run that solved it, the images that it learned from.
        held: Likewise, its answers for those of them that were hidden in turn.
    """

    kind: HeadKind
    backbone: Any
    scale: Preprocessing
    names: Sequence[str]
    seed: int = 0
    formula: Any = None
    rows: Any = None
    held: Any = None

    is_traced = usual_novelty = False
    usual_draws, novelty_threshold = 0, 0.0

    def __post_init__(self) -> None:
        self.decider = Decider(False, lambda threshold: None)

    def solve(
        self,
        x: Images,
        rows: np.ndarray,
        truth: Callable[[int], Any],
        grouping: Grouping,
        track: Track = untracked,
    ) -> None:
        """Learn from these rows of the images, or from a sample if they are very many."""
        self.rows = rows = sample(rows, self.kind.most(self.backbone.size))
        features = open_cache(self.backbone, self.scale).keep(x.subset(rows), track)
        folds = Folds(np.zeros(len(rows), int), grouping.units[rows], grouping.fair[rows])
        problem = Problem(features, lambda row: truth(rows[row]), folds, len(self.names), self.seed)
        self.formula, self.held = self.kind.solve(self.backbone, problem)

    def metadata(self) -> Metadata:
        """Give what an export says about itself."""
        named: dict[str, Any] = {self.kind.names: tuple(self.names)} | self.formula.stated()
        return self.decider.stating(Metadata(self.scale, **named))

    def for_export(self) -> "HeadModel":
        """Give the model itself, which needs no other form to be exported."""
        return self

    def answerer(self, **settings: Any) -> Answerer:
        """Give the function from features to outputs."""
        if settings.get("novelty"):
            raise InputError("Expected no --novelty, which a model of numbers or outlines lacks.")
        return lambda features: self.formula.outputs(numpy_ops, self.backbone, features)

    def graph(self, **settings: Any) -> "onnx.ModelProto":
        """Give the function of `answerer` as a graph."""
        from keras_dgdn.tracing.graph_ops import GraphOps

        features = (ops := GraphOps("solved/")).input(keys.FEATURES, (self.backbone.size,))
        return ops.model(self.formula.outputs(ops, self.backbone, features))

    def get_config(self) -> dict[str, Any]:
        """Give what its class in Keras is built from."""
        config = {"format_version": migrating.MODEL_VERSION, "image_shape": self.scale.image_shape}
        return config | {
            "names": list(self.names),
            "backbone": self.backbone.get_config(),
            "seed": self.seed,
        }

    @classmethod
    def from_config(cls, kind: HeadKind, stored: dict[str, Any]) -> "HeadModel":
        """Make a model that still lacks its assets."""
        config = migrating.model_config(stored)
        scale = Preprocessing(tuple(config["image_shape"]))
        backbone = kind.backbone.from_config(config["backbone"], scale.image_shape)
        return cls(kind, backbone, scale, list(map(str, config["names"])), config["seed"])

    def save_assets(self, folder: Path) -> None:
        """Write all that the config lacks."""
        (folder / _SCALE).write_text(json.dumps(dataclasses.asdict(self.scale)))
        for name, array in self.formula._asdict().items() if self.formula else ():
            np.save(folder / f"{name}.npy", array, allow_pickle=False)
        self.decider.save(folder)
        self.backbone.save_assets(folder)

    def load_assets(self, folder: Path) -> None:
        """Read what `save_assets` wrote."""
        self.scale = Preprocessing.from_json(json.loads((folder / _SCALE).read_bytes()))
        paths = [folder / f"{name}.npy" for name in self.kind.formula._fields]
        if paths[0].exists():
            self.formula = self.kind.formula(*(np.load(path, allow_pickle=False) for path in paths))
        self.decider.load(folder, 0)
        self.backbone.load_assets(folder)

    def save(self, filepath: Any) -> None:
        """Write a `.keras` file."""
        keras_archive.write(
            filepath, "heads", self.kind.model, self.get_config(), {}, self.save_assets
        )


def read(path: str) -> HeadModel | None:
    """Open the file of such a model. For any other, or a damaged one, the result is None."""
    _, name, config = keras_archive.read_config(path)
    for kind in (each for each in HEADS.values() if each.model == name):
        with keras_archive.assets_of(path) as assets:
            (model := HeadModel.from_config(kind, config)).load_assets(assets)
            return model if model.formula else None
    return None
