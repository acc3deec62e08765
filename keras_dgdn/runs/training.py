"""`train`, which chooses how a run learns from a user's labels or captions."""

from keras_dgdn import kinds
from keras_dgdn.checks import refuse_idle
from keras_dgdn.data.several import source_of
from keras_dgdn.data.source import AnyPath, AnyPaths
from keras_dgdn.features import cluster
from keras_dgdn.judging.promises import Promises
from keras_dgdn.learners import approach
from keras_dgdn.learners.by_steps import NetworkTrainer
from keras_dgdn.learners.heads import HeadTrainer
from keras_dgdn.learners.in_closed_form import ClosedFormTrainer
from keras_dgdn.learners.supervised import Start, Supervised
from keras_dgdn.options import NETWORK, PROMISES, READING, RUNNING, Options, takes
from keras_dgdn.progress.display import Watcher, reporting
from keras_dgdn.runs import stages
from keras_dgdn.runs.folder import RunFolder
from keras_dgdn.runs.run import Run
from keras_dgdn.training.recipes import get_recipe
from keras_dgdn.using import opening


def _start(options: Options) -> Start:
    if not (given := options.start_from):
        return Start()
    copy = None if options.backbone == approach.NO_BACKBONE else options.backbone
    beside = RunFolder.beside(given)
    return Start(opening.open_keras(given, copy), beside.listed_as_learned() if beside else ())


@takes(*READING, *RUNNING, *NETWORK, "compare", "cross_validate", "cluster", *PROMISES)
def train(
    images: AnyPaths,
    labels: AnyPaths | None = None,
    *,
    out: AnyPath,
    progress: Watcher = None,
    options: Options,
) -> Run:
    """Train on a folder of images, and write the model, its ONNX file and a report in `out`.

    This is `dgdn train`, and each of its flags is a keyword. Labels give a classifier, and captions
    a captioner. `masks` give outlines, and a `number_column` numbers. Images of one class, or
    without labels, give a model that flags unusual images. If the run is stopped, the same call
    resumes it.

    Args:
        images: A folder, a list of folders, or an `.npz` file.
        labels: A table of files and labels, or a list with one for each folder that has a table.
            Without one, each folder is a class.
        out: The folder to write.
        progress: A function to call with each report of progress, or False for silence. By
            default, a terminal or a notebook shows a bar.
        augment: What leaves a label unchanged: "upright", "photo", "overhead", "none" or a layer.
        recipe: How to train: "default", "paper", "vae-d" or a `Recipe`.
        recall: The share of a class to find, as `{"defect": 0.95}` or `"defect=0.95"`.

    Raises:
        ValueError: If the input cannot be used. The message says why.
    """
    Promises.of(options)  # A share that makes no sense is refused before any image is read.
    source = source_of(images, labels, options)
    folder = RunFolder.for_run(out, source.paths)
    with (
        reporting(progress, options.verbose) as reporter,
        stages.claiming(folder, options, reporter) as options,
        cluster.connected(options.cluster),
    ):
        catalogue = source.catalogue()
        kind = kinds.of_data(catalogue, options, table=bool(source.labels))
        kind.target.check_options(options)
        start = _start(options)
        options = approach.settle(catalogue, options, kind, start.model)
        refuse_idle(options.cluster and options.backbone is None, "--cluster", "without a backbone")
        named = get_recipe(options.recipe, kind.plan.default_recipe(options.solved)).steps
        stepping = not options.solved or options.steps or options.minutes or named
        way: type[Supervised] = NetworkTrainer if stepping else ClosedFormTrainer
        way = HeadTrainer if catalogue.target else way
        return stages.run(way(catalogue, kind, options, start, reporter), source, folder)
