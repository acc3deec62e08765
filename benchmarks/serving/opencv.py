"""Whether a program that reads images with OpenCV gets the decisions that `dgdn_runtime` gives.

Usage: python benchmarks/serving/opencv.py MODEL.onnx FOLDER [--images 80] [--enlarge 3.3]

It needs opencv-python-headless. A decision is the pair of `label` and `sure`. OpenCV's pixels go
into the graph at their own size, and for comparison after `cv2.resize`. With `--enlarge`, each
image is first saved again as a larger JPEG.
"""

import argparse
import io
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

import dgdn_runtime
from dgdn_runtime import files


def enlarged(content: bytes, factor: float) -> bytes:
    """The image as a JPEG of so many times its size."""
    image = Image.open(io.BytesIO(content))
    size = round(image.width * factor), round(image.height * factor)
    image.resize(size).save(file := io.BytesIO(), "JPEG", quality=90)
    return file.getvalue()


def decoded(content: bytes, channels: int) -> np.ndarray:
    """OpenCV's pixels, as grey or RGB."""
    frame = np.asarray(cv2.imdecode(np.frombuffer(content, "uint8"), cv2.IMREAD_COLOR))
    return cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY if channels == 1 else cv2.COLOR_BGR2RGB)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("folder")
    parser.add_argument("--images", type=int, default=80)
    parser.add_argument("--enlarge", type=float)
    args = parser.parse_args()
    served = dgdn_runtime.load(args.model, threads=1)
    height, width, channels = served.image_shape
    paths = np.random.default_rng(0).permutation(sorted(files.images_in(args.folder)))
    gaps: dict[str, list[tuple[bool, float]]] = {}
    for path in paths[: args.images]:
        content = Path(path).read_bytes()
        content = enlarged(content, args.enlarge) if args.enlarge else content
        expected, whole = served.run(served.read(content)[None]), decoded(content, channels)
        ways = {"At its own size": whole, "With cv2.resize": cv2.resize(whole, (width, height))}
        for way, pixels in ways.items():
            found = served.run(np.atleast_3d(pixels)[None])
            changed = any(found[name][0] != expected[name][0] for name in ("label", "sure"))
            score = "probabilities" if served.class_names else "novelty"
            gaps.setdefault(way, []).append((changed, np.abs(found[score] - expected[score]).max()))
    for way, rows in gaps.items():
        changes, differences = zip(*rows, strict=True)
        print(
            f"{way}: {sum(changes)} of {len(rows)} decisions changed, and `{score}` moved "
            f"by at most {max(differences):.2g}."
        )


if __name__ == "__main__":
    main()
