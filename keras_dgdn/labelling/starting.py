"""Opening the labelling page."""

import contextlib
import functools
import secrets
import threading
import webbrowser
from collections.abc import Iterator
from typing import Any

from dgdn_runtime import InputError, hosting
from keras_dgdn.data.source import AnyPath, Source
from keras_dgdn.labelling.handing_over import training_command
from keras_dgdn.options import GROUPED_TABLE, Options, takes
from keras_dgdn.progress.display import Display
from keras_dgdn.progress.reports import Reporter


@contextlib.contextmanager
def _for_classes(given: Source, options: Options, reporter: Reporter) -> Iterator[Any]:
    from keras_dgdn.labelling.assistant import Assistant
    from keras_dgdn.labelling.book import LabelBook
    from keras_dgdn.labelling.routes import routes
    from keras_dgdn.labelling.session import Session

    assistant = Assistant(given, options)
    book = LabelBook(given)
    command = functools.partial(training_command, book.source, options.backbone, options.size)
    reporter.tell(book.catalogue)
    for line in book.news:
        reporter.say(line)
    reporter.say(f"Each label is saved at once, for {book.path}. Ctrl-C ends the page.")
    threading.Thread(target=assistant.describe, daemon=True).start()
    with book.kept_current():
        yield routes(Session(book, assistant), command)
    for line in book.close():
        reporter.say(line)
    reporter.say(f"To train on these labels, run: {command()}")


@takes(
    *(name for name in GROUPED_TABLE if name != "labels_from_names"), "masks", "backbone", "size"
)
def label(
    images: AnyPath,
    labels: AnyPath | None = None,
    *,
    port: int = 0,
    browser: bool = True,
    options: Options,
) -> None:
    """Print the address of a page for labelling, and serve it until Ctrl-C. This is `dgdn label`.

    Args:
        images: A folder, or an `.npz` file.
        labels: The table that gets the labels. It is made if it is not there.
        masks: A folder that gets the masks which you paint on the page, in place of labels.
        port: The port on this computer. By default, any free one.
        browser: Whether to open the page too.
    """
    from keras_dgdn.labelling.painting import starting as painting
    from keras_dgdn.labelling.server import create_app

    if labels is None and options.masks is None:
        raise InputError(
            "Expected --labels with a table for classes, or --masks with a folder for outlines."
        )
    opened, start = (
        (_for_classes, "index.html") if options.masks is None else (painting.opened, "paint.html")
    )
    source, token = Source.of(images, labels, options), secrets.token_urlsafe(24)
    with (
        hosting.listening(hosting.THIS_MACHINE, port) as (listener, address),
        opened(source, options, Reporter(Display())) as router,
    ):
        print(page := f"{address}/{token}/", flush=True)
        if browser:  # Some browsers return only when they are closed.
            threading.Thread(target=webbrowser.open, args=(page,), daemon=True).start()
        hosting.run(create_app(router, token, listener.getsockname()[1], start), listener)
