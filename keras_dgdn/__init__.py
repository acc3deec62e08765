"""Deep generative deconvolutional networks (Pu et al., NIPS 2016) for Keras 3."""

import os
import sys

__version__ = "0.1.0"
__all__ = [
    "CaptioningVAE",
    "Classifier",
    "ImageVAE",
    "LabeledVAE",
    "NumberModel",
    "OutlineModel",
    "Recipe",
    "Run",
    "check",
    "distill",
    "embed",
    "fine_tune",
    "from_preset",
    "label",
    "layers",
    "lecture",
    "list_presets",
    "load",
    "mix_datasets",
    "most_like",
    "pictures",
    "read_images",
    "suggest",
    "train",
]

# oneDNN makes convolutions several times faster, and TensorFlow leaves it off on AMD processors.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
# These two libraries would otherwise report their use over the network.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

# Importing the models registers them with Keras, which takes seconds to load. The `dgdn` command
# imports them only when it needs them.
if "_dgdn_command" not in sys.modules:
    from keras_dgdn import layers, lecture
    from keras_dgdn.choosing.suggesting import suggest
    from keras_dgdn.data.reading import read_images
    from keras_dgdn.estimator import Classifier
    from keras_dgdn.labelling.starting import label
    from keras_dgdn.models.captioning_vae import CaptioningVAE
    from keras_dgdn.models.heads import NumberModel, OutlineModel
    from keras_dgdn.models.image_vae import ImageVAE
    from keras_dgdn.models.labeled_vae import LabeledVAE
    from keras_dgdn.report.pictures import pictures
    from keras_dgdn.runs.checking import check
    from keras_dgdn.runs.distilling import distill
    from keras_dgdn.runs.run import Run
    from keras_dgdn.runs.training import train
    from keras_dgdn.training.datasets import mix_datasets
    from keras_dgdn.training.recipes import Recipe
    from keras_dgdn.tuning import fine_tune
    from keras_dgdn.using.embedding import embed, most_like
    from keras_dgdn.zoo.loading import load
    from keras_dgdn.zoo.opening import from_preset, list_presets
