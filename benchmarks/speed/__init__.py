"""The benchmarks of time and memory."""

import os

# This comes before TensorFlow loads, so that a plain Keras model gets oneDNN as keras-dgdn does.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
