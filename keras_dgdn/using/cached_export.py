"""An export on a backbone that reads the features of known images from the cache."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

from dgdn_runtime.predictor import Predictor
from dgdn_runtime.served import ServedModel
from dgdn_runtime.session import open_session
from dgdn_runtime.storage import cache_folder
from keras_dgdn.data.store import Store
from keras_dgdn.features import keys


def _open(part: Any, path: Path) -> Any:
    return open_session(part.SerializeToString(), str(path), "cpu", None)


class CachedExport(Predictor):
    """Answers as `served` does, and runs its backbone only for images that `store` lacks."""

    def __init__(self, served: ServedModel, rest: Any, store: Store) -> None:
        super().__init__(served.metadata)
        self.has_novelty, self.has_heat = served.has_novelty, served.has_heat
        self.name = served.name
        self._served, self._rest, self._store = served, rest, store

    def compute(self, batch: np.ndarray) -> dict[str, np.ndarray]:
        stored = self._store.get(keys.digests(batch))
        known = np.array([each is not None for each in stored])
        parts = [] if known.all() else [self._served.run(batch[~known])]
        if known.any():
            rows = np.stack([np.frombuffer(each, "float32") for each in stored if each])
            names = [output.name for output in self._rest.get_outputs()]
            parts.append(dict(zip(names, self._rest.run(None, {keys.FEATURES: rows}), strict=True)))
        order = np.argsort(np.argsort(known, kind="stable"))
        return {name: np.concatenate([part[name] for part in parts])[order] for name in parts[-1]}


def with_cache(served: ServedModel, path: Path) -> Predictor:
    """The model that was loaded from `path`, with the cache of its features if there is one."""
    name = json.loads(served.properties.get(keys.CACHE_PROPERTY, '""'))
    if served.device != "cpu" or not re.fullmatch(r"features-[\w-]+", str(name)):
        return served
    if files := sorted(cache_folder().glob(f"{name}-*.sqlite")):
        import onnx

        from keras_dgdn.graphs import parts

        model = onnx.load(path, load_external_data=False)
        probe = {parts.BACKBONE_INPUT: keys.probe(served.metadata.preprocessing)}
        expected = _open(parts.backbone(model), path).run(None, probe)[0][0]
        for store in map(Store, files):
            if keys.same_network(store.get([keys.PROBE])[0], expected):
                return CachedExport(served, _open(parts.rest(model), path), store)
    return served
