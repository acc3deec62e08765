"""The tasks. The task is chosen here, once, and the rest of a run calls it."""

from typing import Any

from dgdn_runtime.metadata import Metadata
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.runs.request import Request
from keras_dgdn.runs.tasks.captions import Captioning
from keras_dgdn.runs.tasks.images import ImagesAlone
from keras_dgdn.runs.tasks.labels import Classifying
from keras_dgdn.runs.tasks.tags import Tagging
from keras_dgdn.runs.tasks.task import Known, Task, Trained

__all__ = ["Known", "Task", "Trained", "choose", "of_metrics", "of_model"]


def _task(captions: Any, classes: Any, several: bool = False) -> Task:
    if several:
        return Tagging()
    return Captioning() if captions else Classifying() if classes else ImagesAlone()


def choose(catalogue: Catalogue, request: Request) -> Task:
    """The task for this data. Two classes ask for a classifier, and so does a flag of its own."""
    query = "SELECT count(DISTINCT class) FROM images WHERE split = 'train' AND class >= 0"
    classes = catalogue.one(query)
    # A table that labels no image at all is a mistake, which a classifier's refusal explains.
    in_vain = request.source.labels and not catalogue.class_names
    asked = in_vain or request.head or request.compare or request.start_from
    return _task(catalogue.has_captions, classes > 1 or asked, catalogue.multi_label)


def of_model(metadata: Metadata) -> Task:
    """The task that a trained model does."""
    return _task(metadata.vocabulary, metadata.class_names, metadata.multi_label)


def of_metrics(metrics: dict[str, Any]) -> Task:
    """The task of the run that wrote this `metrics.json`."""
    return _task("vocabulary" in metrics, "temperature" in metrics)
