"""Solving a run's model of numbers or of outlines."""

import functools
import time
from typing import Any

from keras_dgdn.learners.supervised import Supervised
from keras_dgdn.learners.trainer import Checkpoints, Learned
from keras_dgdn.solved.heads import HEADS, HeadModel
from keras_dgdn.targets.heads import HeadTarget


class HeadTrainer(Supervised):
    """Only the images with a number or a mask need features, and the rest is quick."""

    fold_count = 0  # No threshold rests on its folds.

    def prepare(self) -> dict[str, Any]:
        kind, data = HEADS[self.kind.target.name], self.data
        backbone = kind.backbone.of(self.options.backbone, data.image_shape)
        self._model = HeadModel(
            kind, backbone, data.preprocessing, self.catalogue.target_names, self.options.seed
        )
        return {"backbone": backbone.checksum, "steps": 0}

    def train(self, checkpoints: Checkpoints) -> Learned:
        started, model, train, target = (
            time.monotonic(),
            self._model,
            self.data.train,
            self.kind.target,
        )
        assert isinstance(target, HeadTarget)
        truth = functools.partial(target.truth, train)
        model.solve(train.x, train.labeled(), truth, train.files.grouping(), self.reporter.track)
        if len(model.rows) < len(train.labeled()):
            self.reporter.say(f"A sample of {len(model.rows):,} {target.word}s was learned from.")
        return Learned.without_steps(model, time.monotonic() - started)
