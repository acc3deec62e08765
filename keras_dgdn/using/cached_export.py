"""An export on a backbone that reads the features of known images from the cache."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from dgdn_runtime.predictor import Predictor
from dgdn_runtime.served import ServedModel
from dgdn_runtime.storage import cache_folder
from keras_dgdn.data.store import Store
from keras_dgdn.features import keys
from keras_dgdn.features.overflow import FeatureStore

Outputs = dict[str, np.ndarray]


def _alike(found: Outputs, expected: Outputs) -> bool:
    """Whether two sets of outputs are the same, as far as rounding allows."""
    numbers = (name for name, values in expected.items() if values.dtype.kind == "f")
    return all(keys.close(found[name], expected[name]) for name in numbers)


class CachedExport(Predictor):
    """Answers as `served` does, and runs its backbone only for images that the cache lacks.

    Networks with equal weights can still differ. So one of the `stores` is used only after its
    features of an image have given the answer that the whole file gives.
    """

    def __init__(self, served: ServedModel, rest: Any, stores: list[FeatureStore]) -> None:
        super().__init__(served.metadata)
        self.has_novelty, self.has_heat = served.has_novelty, served.has_heat
        self.name = served.name
        self._served, self._rest, self._stores, self._trusted = served, rest, stores, False

    def _from_features(self, stored: Iterable[bytes | None]) -> Outputs:
        rows = np.stack([np.frombuffer(each, "float32") for each in stored if each])
        names = [output.name for output in self._rest.get_outputs()]
        return dict(zip(names, self._rest.run(None, {keys.FEATURES: rows}), strict=True))

    def _stored(self, batch: np.ndarray) -> list[bytes | None]:
        for store in list(self._stores):
            stored = store.get(keys.digests(batch))
            if self._trusted:
                return stored
            if (i := next((i for i, each in enumerate(stored) if each), None)) is None:
                continue
            if _alike(self._from_features([stored[i]]), self._served.compute(batch[i : i + 1])):
                self._stores, self._trusted = [store], True
                return stored
            self._stores.remove(store)
        return [None] * len(batch)

    def compute(self, batch: np.ndarray) -> Outputs:
        stored = self._stored(batch)
        known = np.array([each is not None for each in stored])
        parts = [] if known.all() else [self._served.run(batch[~known])]
        parts += [self._from_features(stored)] if known.any() else []
        order = np.argsort(np.argsort(known, kind="stable"))
        return {name: np.concatenate([part[name] for part in parts])[order] for name in parts[-1]}


def with_cache(served: ServedModel, path: Path) -> Predictor:
    """Give the model that was loaded from `path` the cache of its features, if there is one."""
    name = json.loads(served.properties.get(keys.CACHE_PROPERTY, '""'))
    if served.device != "cpu" or not re.fullmatch(r"features-[\w-]+", str(name)):
        return served
    if not (files := sorted(cache_folder().glob(f"{name}-*.sqlite"))):
        return served
    import onnx

    from keras_dgdn.graphs import parts

    rest = parts.open_rest(onnx.load(path, load_external_data=False))
    return CachedExport(served, rest, [FeatureStore(Store(file)) for file in files])
