"""Classify 8-bit images with ONNX Runtime and Pillow alone. It ignores any thresholds.

Usage: python bare_onnxruntime.py MODEL.onnx IMAGE...
"""

import json
import os
import sys

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # This must come before ONNX Runtime loads.

import numpy as np
import onnxruntime
from PIL import Image, ImageOps

session = onnxruntime.InferenceSession(sys.argv[1])
metadata = session.get_modelmeta().custom_metadata_map
class_names = json.loads(metadata["class_names"])
height, width, channels = json.loads(metadata["preprocessing"])["image_shape"]

for path in sys.argv[2:]:
    image = ImageOps.exif_transpose(Image.open(path)).convert("L" if channels == 1 else "RGB")
    pixels = np.asarray(image.resize((width, height), Image.Resampling.BILINEAR))
    batch = pixels.reshape(1, height, width, channels)
    (probabilities,) = session.run(["probabilities"], {"image": batch})[0]
    print(path, class_names[probabilities.argmax()], f"{probabilities.max():.4f}", sep="\t")
