"""Judge 8-bit images with ONNX Runtime and Pillow alone.

Usage: python bare_onnxruntime.py MODEL.onnx IMAGE...

The graph resizes each image and applies the model's thresholds, so this program does neither.
"""

import json
import os
import sys

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # This must come before ONNX Runtime loads.

import numpy as np
import onnxruntime
from PIL import Image, ImageOps

session = onnxruntime.InferenceSession(sys.argv[1])
if "label" not in [output.name for output in session.get_outputs()]:
    sys.exit("Expected a model with the output `label`. Export an older one again.")
metadata = session.get_modelmeta().custom_metadata_map
# A model of good images has no classes. Its label is 1 for a novel image.
names = json.loads(metadata["class_names"]) or ["familiar", "novel"]
channels = session.get_inputs()[0].shape[3]

for path in sys.argv[2:]:
    upright = ImageOps.exif_transpose(Image.open(path)).convert("L" if channels == 1 else "RGB")
    pixels = np.atleast_3d(np.asarray(upright))
    (label,), (sure,) = session.run(["label", "sure"], {"image": pixels[None]})
    print(path, names[label], "sure" if sure else "unsure", sep="\t")
