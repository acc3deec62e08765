"""Training labels that look wrong."""

from typing import Any

import numpy as np
from keras import ops

from keras_dgdn.data.images import UNLABELED
from keras_dgdn.judging.outcome import Outcome

_NEIGHBOURS, _AGREEING = 10, 0.7


def _lower_maps(model: Any, images: Any) -> Any:
    """The maps below the encoder's top stage, which have learned few single labels by heart."""
    maps = model.modelled.to_unit(images) - model.encoder.centre
    for stage in model.encoder.stages[:-1]:
        maps = stage.infer(maps)
    return ops.reshape(maps, (len(images), -1))


def find(model: Any, training: Outcome) -> list[tuple[int, int, float]]:
    """(row, other class, share) where a labeled image's look-alikes agree on another class.

    The model's own prediction would not do: it has been trained to repeat the label.
    """
    x, y = training.split.x, training.y
    maps = np.concatenate(
        [
            model.modelled.in_batches(
                lambda batch: _lower_maps(model, batch),
                model.modelled.inputs(x[training.rows[i : i + 256]]),
            )
            for i in range(0, len(y), 256)
        ]
    )
    maps -= maps.mean(axis=0)
    maps /= np.linalg.norm(maps, axis=1, keepdims=True) + 1e-9
    classes, found = np.where(y == UNLABELED, training.guesses, y), []
    for i in np.flatnonzero(y != UNLABELED):
        likeness = maps @ maps[i]
        likeness[i] = -np.inf
        nearest = np.argsort(-likeness)[: min(_NEIGHBOURS, len(y) - 1)]
        votes = np.bincount(classes[nearest]) / _NEIGHBOURS
        if votes.argmax() != y[i] and votes.max() >= _AGREEING:
            found.append((votes.max(), likeness[nearest].mean(), i, votes.argmax()))
    return [(training.rows[i], int(c), float(v)) for v, _, i, c in sorted(found, reverse=True)]
