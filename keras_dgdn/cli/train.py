"""`dgdn train`."""

from typing import Any

from keras_dgdn.cli import flags
from keras_dgdn.progress.display import Display
from keras_dgdn.runs import training


@flags.of(training.train)
def train(
    images: flags.Folders, out: flags.Run, labels: flags.Tables = None, **keywords: Any
) -> None:
    """Learn from labels, captions, masks or numbers, and write the model and a report in RUN.

    Without any of those it trains a model of the images alone. If the run is stopped, the
    same command resumes it.
    """
    with Display(keywords["verbose"]) as display:
        run = training.train(images, labels, out=out, progress=display, **keywords)
    print(run)
