"""`check`, which goes through a run's first stage and says what it found."""

from typing import Any

from keras_dgdn import kinds
from keras_dgdn.data import survey
from keras_dgdn.data.several import source_of
from keras_dgdn.data.source import AnyPaths
from keras_dgdn.learners import approach
from keras_dgdn.options import READING, Options, takes
from keras_dgdn.progress.display import Watcher, reporting


@takes(*READING, "minutes")
def check(
    images: AnyPaths,
    labels: AnyPaths | None = None,
    *,
    examples: int = 1000,
    progress: Watcher = None,
    options: Options,
) -> dict[str, Any]:
    """Read the images as `train` would, and return what `dgdn check --json` prints.

    The backbone is not fetched: it only decides the size. The result has counts of the files,
    classes and splits, the `image_shape` that training would use, and lists of `notes` and
    `problems`. Its `refusal` says why `train` would refuse these labels or captions, and is None if
    it would take them.

    Args:
        images: A folder, a list of folders, or an `.npz` file.
        labels: A table of files and labels, or a list with one for each folder that has a table.
            Without one, each folder is a class.
        examples: How many notes and problems of each kind to list.
        progress: A function to call with each report of progress, or False for silence.

    Raises:
        ValueError: If the images or the table cannot be read at all.
    """
    with reporting(progress) as reporter:
        catalogue = (source := source_of(images, labels, options)).catalogue()
        target, _, presenter = kind = kinds.of_data(catalogue, options, table=bool(source.labels))
        options = approach.settle(catalogue, options, kind, None)
        data = target.read(catalogue, options, track=reporter.track)
    presenter.remark(catalogue, data, options)
    found = survey.summarize(catalogue, examples)
    return found | {"image_shape": list(data.image_shape), "refusal": target.refusal(data)}
