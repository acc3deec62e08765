"""`check`, which goes through a run's first stage and says what it found."""

from typing import Any

from dgdn_runtime import InputError
from keras_dgdn import kinds
from keras_dgdn.checks import check_output
from keras_dgdn.data import spreadsheet, survey, understood
from keras_dgdn.data.several import source_of
from keras_dgdn.data.source import AnyPath, AnyPaths, as_path
from keras_dgdn.learners import approach
from keras_dgdn.options import READING, Options, takes
from keras_dgdn.progress.display import Watcher, reporting

# The table has the splits as they were given, and not the images that a run would hold out.
_KEEP_SPLITS = """CREATE TABLE given (id INTEGER PRIMARY KEY, split);
    INSERT INTO given SELECT id, split FROM images"""
_RESTORE_SPLITS = "UPDATE images SET split = (SELECT split FROM given WHERE given.id = images.id)"


@takes(*READING, "minutes", "overwrite")
def check(
    images: AnyPaths,
    labels: AnyPaths | None = None,
    *,
    table: AnyPath | None = None,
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
        table: A `.csv` file in which to write each image's label, group and split. It can be
            corrected, and given as `labels`.
        overwrite: Whether that file may replace another.
        examples: How many notes and problems of each kind to list.
        progress: A function to call with each report of progress, or False for silence.

    Raises:
        ValueError: If the images or the table cannot be read at all.
    """
    source, out = (
        source_of(images, labels, options),
        None if table is None else as_path(table, "table"),
    )
    check_output(out, options.overwrite, ".csv", flag="--table")
    if out and len(source.paths) > 1:
        raise InputError("Expected one folder with --table, since each has a table of its own.")
    with reporting(progress) as reporter:
        catalogue = source.catalogue()
        if out:
            catalogue.db.executescript(_KEEP_SPLITS)
        target, _, presenter = kind = kinds.of_data(catalogue, options, table=bool(source.labels))
        if catalogue.target:
            target.check_options(options)
        options = approach.settle(catalogue, options, kind, None)
        data = target.read(catalogue, options, track=reporter.track)
    presenter.remark(catalogue, data, options)
    found = survey.summarize(catalogue, examples)
    if out:
        catalogue.db.execute(_RESTORE_SPLITS)
        spreadsheet.write_csv(out, understood.table(catalogue))
    return found | {"image_shape": list(data.image_shape), "refusal": target.refusal(data)}
