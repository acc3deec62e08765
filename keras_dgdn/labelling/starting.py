"""Opening the labelling page."""

import functools
import secrets
import threading
import webbrowser

from dgdn_runtime import hosting
from keras_dgdn.data.source import AnyPath, Source
from keras_dgdn.labelling.handing_over import training_command
from keras_dgdn.options import GROUPED_TABLE, Options, takes
from keras_dgdn.progress.display import Display
from keras_dgdn.progress.reports import Reporter


@takes(*(name for name in GROUPED_TABLE if name != "labels_from_names"), "backbone", "size")
def label(
    images: AnyPath, labels: AnyPath, *, port: int = 0, browser: bool = True, options: Options
) -> None:
    """Print the address of a page for labelling, and serve it until Ctrl-C. This is `dgdn label`.

    Args:
        images: A folder, or an `.npz` file.
        labels: The table that gets the labels. It is made if it is not there.
        port: The port on this computer. By default, any free one.
        browser: Whether to open the page too.
    """
    from keras_dgdn.labelling.assistant import Assistant
    from keras_dgdn.labelling.book import LabelBook
    from keras_dgdn.labelling.routes import routes
    from keras_dgdn.labelling.server import create_app
    from keras_dgdn.labelling.session import Session

    reporter, token = Reporter(Display()), secrets.token_urlsafe(24)
    with hosting.listening(hosting.THIS_MACHINE, port) as (listener, address):
        given = Source.of(images, labels, options)
        assistant = Assistant(given, options)
        book = LabelBook(given)
        command = functools.partial(training_command, book.source, options.backbone, options.size)
        reporter.tell(book.catalogue)
        for line in book.news:
            reporter.say(line)
        reporter.say(f"Each label is saved at once, for {book.path}. Ctrl-C ends the page.")
        print(page := f"{address}/{token}/", flush=True)
        threading.Thread(target=assistant.describe, daemon=True).start()
        if browser:  # Some browsers return only when they are closed.
            threading.Thread(target=webbrowser.open, args=(page,), daemon=True).start()
        router = routes(Session(book, assistant), command)
        with book.kept_current():
            hosting.run(create_app(router, token, listener.getsockname()[1]), listener)
    for line in book.close():
        reporter.say(line)
    reporter.say(f"To train on these labels, run: {command()}")
