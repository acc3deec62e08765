"""The `dgdn` command's entry point.

`keras_dgdn` loads Keras when it is imported, unless it sees this module, so that `dgdn --help` and
predicting from an ONNX file do not wait for it.
"""

import gc


def main() -> None:
    """Run the command line."""
    # Importing Keras and tracing make millions of objects that live on.
    gc.set_threshold(100_000, 50, 50)
    from keras_dgdn.cli.app import run

    run()
