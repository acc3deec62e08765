"""What a run records of its data: counts, the split, and digests that notice a change."""

import hashlib
import json
import os
from typing import Any

from dgdn_runtime.rule import Rule
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.images import ImageSet, class_counts
from keras_dgdn.data.source import Source
from keras_dgdn.progress.reports import FINDINGS_TOLD
from keras_dgdn.report import choices
from keras_dgdn.trained_model import TrainedModel

_DIGESTED = {
    "images": "SELECT name, digest FROM images ORDER BY name, id",
    "labels": "SELECT name, label FROM images WHERE label NOT NULL ORDER BY name, id",
    "split": "SELECT split FROM images ORDER BY name, id",
    "captions": "SELECT name, text FROM captions JOIN images ON image = id "
    "ORDER BY 1, captions.rowid",
}


def fingerprint(catalogue: Catalogue) -> dict[str, str | None]:
    """Digests that change with any image's pixels, any label or caption, and with the split."""
    found: dict[str, str | None] = {}
    for name, query in _DIGESTED.items():
        digest = hashlib.sha256()
        for row in catalogue.db.execute(query):
            digest.update(json.dumps(row).encode())
        found[name] = digest.hexdigest()
    return found if catalogue.has_captions else found | {"captions": None}


def counts(catalogue: Catalogue, data: ImageSet) -> dict[str, Any]:
    """The keys of `metrics.json` that describe the training images."""
    y, names, labeled = data.train.y, data.class_names, len(data.train.labeled())
    each = class_counts(data.train.labels, len(names)).tolist()
    return {
        "source": os.path.abspath(catalogue.source),
        "image_shape": data.image_shape,
        "images": len(y),
        "labeled": labeled,
        "unlabeled": len(y) - labeled,
        "unreadable": catalogue.problems.counts["unreadable files"],
        "classes": dict(zip(names, each, strict=False)),
        "notes": catalogue.notes.lines(FINDINGS_TOLD),
        "problems": catalogue.problems.lines(FINDINGS_TOLD),
    }


def of_source(source: Source) -> dict[str, Any]:
    """Give the keys of `metrics.json` that name every folder and table."""
    folders, tables = (
        [*map(os.path.abspath, each)] for each in (source.paths, source.label_tables)
    )
    first = {"label_table": tables[0]} if tables else {}
    return {"sources": folders, "label_tables": tables} | first


def thresholds(model: TrainedModel) -> dict[str, Any]:
    """Say what the model's thresholds promise, and what they cost."""
    decider = model.decider
    return choices.costs(decider.held_out, model.metadata().class_names, decider.rule or Rule())


def of_model(model: TrainedModel) -> dict[str, Any]:
    """Give the keys of `metrics.json` that describe any model."""
    backbone = model.backbone and model.backbone.name
    return {"backbone": backbone, "seed": model.seed, "thresholds": thresholds(model)}
