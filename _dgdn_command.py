"""The `dgdn` command's entry point.

`keras_dgdn` loads Keras when it is imported, unless it sees this module, so that `dgdn --help` and
predicting from an ONNX file do not wait for it.
"""


def main() -> None:
    """Run the command line."""
    from keras_dgdn.cli.app import run

    run()
