"""Loading Keras, which takes seconds, so that a command does it only when it must."""

import os
import sys


def start_keras() -> None:
    """Import Keras without the lines that TensorFlow's C++ code prints as it starts."""
    if "keras" in sys.modules:
        return
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    sys.stderr.flush()
    real = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        import keras

        keras.ops.zeros(())  # Devices announce themselves at the first operation.
    finally:
        os.dup2(real, 2)
        os.close(real)
