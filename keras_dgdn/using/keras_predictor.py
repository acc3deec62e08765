"""A Keras model behind the runtime's interface, so that both read files the same way."""

import functools
from typing import Any

import numpy as np

from dgdn_runtime.predictor import Predictor


class KerasPredictor(Predictor):
    """Answers as an export with these settings would.

    Attributes:
        seen: If it is a list, it collects each batch's pixels, or a backbone's features of them.
    """

    seen: Any = None

    def __init__(self, model: Any, novelty: bool = False, **search: Any) -> None:
        super().__init__(model.metadata())
        self.model, self.has_novelty = model, novelty
        self._answer = model.answering(novelty=novelty, **search)

    @functools.cached_property
    def has_heat(self) -> bool:  # type: ignore[override]
        scale = self.metadata.preprocessing
        return "heat" in self.run(scale.cast(scale.to_raw(np.ones((1, *self.image_shape)))))

    def compute(self, batch: np.ndarray) -> dict[str, np.ndarray]:
        from keras import ops

        inputs = self.model.modelled.for_answers(batch)
        if self.seen is not None:
            self.seen.append(inputs)
        outputs = self._answer(ops.convert_to_tensor(inputs))
        return {name: ops.convert_to_numpy(value) for name, value in outputs.items()}
