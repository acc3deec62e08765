"""A model that is not exported, behind the runtime's interface, so that both read files alike."""

import functools
from typing import Any

import numpy as np

from dgdn_runtime.predictor import Predictor
from keras_dgdn.features.cache import open_cache
from keras_dgdn.trained_model import Exportable


class ModelPredictor(Predictor):
    """Answers as an export with these settings would.

    Attributes:
        seen: If it is a list, it collects each batch's pixels, or a backbone's features of them.
    """

    seen: list[np.ndarray] | None = None

    def __init__(self, model: Exportable, novelty: bool = False, **search: Any) -> None:
        super().__init__(model.metadata())
        self.model, self.has_novelty = model, novelty
        self._answer = model.answerer(novelty=novelty, **search)

    @functools.cached_property
    def has_heat(self) -> bool:  # type: ignore[override]
        scale = self.metadata.preprocessing
        return "heat" in self.run(scale.cast(scale.to_raw(np.ones((1, *self.image_shape)))))

    def compute(self, batch: np.ndarray) -> dict[str, np.ndarray]:
        if backbone := self.model.backbone:
            batch = open_cache(backbone, self.metadata.preprocessing).read(batch)
        if self.seen is not None:
            self.seen.append(batch)
        return self._answer(batch)
