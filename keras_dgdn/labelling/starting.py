"""Opening the labelling page."""

import functools
import secrets
import threading
import webbrowser
from typing import Any

from dgdn_runtime import hosting
from keras_dgdn.data.source import AnyPath, Source
from keras_dgdn.data.tables import Columns
from keras_dgdn.labelling.assistant import Assistant
from keras_dgdn.labelling.book import LabelBook
from keras_dgdn.labelling.handing_over import training_command
from keras_dgdn.labelling.session import Session
from keras_dgdn.progress.display import Display
from keras_dgdn.progress.reports import Reporter


def label(
    images: AnyPath,
    labels: AnyPath,
    *,
    backbone: Any = None,
    port: int = 0,
    browser: bool = True,
    size: int | None = None,
    file_column: str | None = None,
    label_column: str | None = None,
    group_column: str | None = None,
    multi_label: bool = False,
    exclude: Any = None,
    encoding: str | None = None,
) -> None:
    """Print the address of a page for labelling, and serve it until Ctrl-C. This is `dgdn label`.

    The arguments that are not listed here are those of `train`.

    Args:
        images: A folder, or an `.npz` file.
        labels: The table that gets the labels. It is made if it is not there.
        backbone: A pretrained network, whose features give far better guesses.
        port: The port on this computer. By default, any free one.
        browser: Whether to open the page too.
    """
    from keras_dgdn.labelling.routes import routes
    from keras_dgdn.labelling.server import create_app

    columns = Columns(file_column, label_column, group_column, None, encoding, multi_label)
    reporter, token = Reporter(Display()), secrets.token_urlsafe(24)
    with hosting.listening(hosting.THIS_MACHINE, port) as (listener, address):
        given = Source(images, labels, None, columns, exclude)
        book = LabelBook(given)
        session = Session(book, Assistant(given, backbone, size))
        command = functools.partial(training_command, book.source, backbone, size)
        reporter.tell(book.catalogue)
        for line in book.news:
            reporter.say(line)
        reporter.say(f"Each label is saved at once, for {book.path}. Ctrl-C ends the page.")
        print(page := f"{address}/{token}/", flush=True)
        threading.Thread(target=session.assistant.describe, daemon=True).start()
        if browser:  # Some browsers return only when they are closed.
            threading.Thread(target=webbrowser.open, args=(page,), daemon=True).start()
        app = create_app(routes(session, command), token, listener.getsockname()[1])
        with book.kept_current():
            hosting.run(app, listener)
    for line in book.close():
        reporter.say(line)
    reporter.say(f"To train on these labels, run: {command()}")
