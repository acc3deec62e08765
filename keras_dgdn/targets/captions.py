"""A few sentences for each image."""

import dataclasses
from typing import Any

import numpy as np

from dgdn_runtime import InputError
from keras_dgdn.checks import refuse_idle
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.images import ImageSet, Split
from keras_dgdn.data.source import Source
from keras_dgdn.options import Options
from keras_dgdn.targets.target import Target

# Scores are taken on at most this many images of a split.
_SCORED = 5000


class Captions(Target):
    """The target of a captioner."""

    name, word, model_is = "captions", "caption", "with captions"

    def check_options(self, options: Options) -> None:
        if options.head or options.start_from:
            raise InputError("Expected no --head or --start-from with captions.")

    def search_options(self, **options: Any) -> dict[str, Any]:
        sampled = options.get("temperature")
        refuse_idle(
            options.get("seed") is not None and not sampled, "--seed", "without --temperature"
        )
        return {name: value for name, value in options.items() if value is not None}

    def scored_rows(self, split: Split) -> np.ndarray:
        return split.labeled(_SCORED)

    def refusal(self, data: ImageSet) -> str | None:
        if len(data.train.labeled()):
            return None
        return (
            f"Expected captions. Found {len(data.train.y):,} images to train on, and none has a "
            "usable one."
        )

    def introduce(self, data: ImageSet) -> str:
        return f"{len(data.train.labeled()):,} of them are captioned."

    def catalogue_to_score(self, source: Source, name: str) -> Catalogue:
        if not (source.labels or source.captions) and source.path.is_dir():
            source = dataclasses.replace(source, captions=source.path)
        if not (catalogue := source.catalogue()).has_captions:
            raise InputError(
                f"Expected captions, which {name} gives. Found labels: pass --captions."
            )
        return catalogue
