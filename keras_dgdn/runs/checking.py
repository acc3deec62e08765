"""Saying what training would find, without training."""

from typing import Any

from keras_dgdn.data import survey
from keras_dgdn.data.source import AnyPath, Source
from keras_dgdn.data.tables import Columns
from keras_dgdn.progress.display import Watcher, reporting
from keras_dgdn.runs import tasks
from keras_dgdn.runs.request import Request


def check(
    images: AnyPath,
    labels: AnyPath | None = None,
    *,
    captions: AnyPath | None = None,
    file_column: str | None = None,
    label_column: str | None = None,
    caption_column: str | None = None,
    group_column: str | None = None,
    validation: float | None = None,
    size: int | None = None,
    minutes: float | None = None,
    backbone: Any = None,
    seed: int = 0,
    multi_label: bool = False,
    exclude: Any = None,
    encoding: str | None = None,
    examples: int = 1000,
    progress: Watcher = None,
) -> dict[str, Any]:
    """Read the images as `train` would, and return what `dgdn check --json` prints.

    The arguments are those of `train`. The backbone is not fetched: it only decides the size. The
    result has counts of the files, classes and splits, the `image_shape` that training would use,
    and lists of `notes` and `problems`, with up to so many `examples` of each kind. Its `refusal`
    says why `train` would refuse these labels or captions, and is None if it would take them.

    Raises:
        ValueError: If the images or the table cannot be read at all.
    """
    columns = Columns(
        file_column, label_column, group_column, caption_column, encoding, multi_label
    )
    source = Source(images, labels, captions, columns, exclude)
    request = Request(
        source=source,
        size=size,
        minutes=minutes,
        backbone=backbone,
        seed=seed,
        validation=validation,
        solved=backbone is not None,
    )
    with reporting(progress) as reporter:
        catalogue = source.catalogue()
        task = tasks.choose(catalogue, request)
        data = task.read(catalogue, request, track=reporter.track)
    task.remark(catalogue, data, request)
    found = survey.summarize(catalogue, examples)
    return found | {"image_shape": list(data.image_shape), "refusal": task.refusal(data)}
