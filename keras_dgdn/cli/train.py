"""`dgdn train`."""

from typing import Any

from keras_dgdn.cli import flags
from keras_dgdn.progress.display import Display
from keras_dgdn.runs import training


@flags.of(training.train)
def train(
    images: flags.Folders, out: flags.Run, labels: flags.Tables = None, **keywords: Any
) -> None:
    """Train a classifier or a captioner, and write its model files and a report in RUN.

    Without labels or captions it trains a model of the images alone. If the run is stopped, the
    same command resumes it.
    """
    with Display(keywords["verbose"]) as display:
        run = training.train(images, labels, out=out, progress=display, **keywords)
    print(run)
