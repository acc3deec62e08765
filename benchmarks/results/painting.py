"""How soon the page outlines an image after a stroke, and how good a model from strokes alone is.

Usage: python -m benchmarks.results.painting DATA [--sets cells cracks] [--images 5] [--strokes 8]

A stand-in for a person paints a short stroke through the largest mistake that the page shows.
"""

import argparse
import io
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from fastapi import FastAPI
from fastapi.testclient import TestClient
from PIL import Image
from scipy import ndimage

import keras_dgdn as dgdn
from benchmarks.common import flags
from benchmarks.results import heads
from benchmarks.sets import folders
from dgdn_runtime import masks
from keras_dgdn.data.outlines import resized
from keras_dgdn.data.source import Source
from keras_dgdn.judging import outlines
from keras_dgdn.labelling.painting import starting
from keras_dgdn.options import Options
from keras_dgdn.progress.reports import Reporter

_LENGTH, _RADIUS, _SCORED = 30, 1.2, 24


def stroke(truth: np.ndarray, shown: np.ndarray) -> dict[str, Any]:
    """Give a straight stroke within the largest piece of one class that is shown as another."""
    pieces = [(n, ndimage.label((truth == n) & (shown != n))[0]) for n in np.unique(truth).tolist()]
    sizes = [np.bincount(own.ravel(), minlength=2)[1:] for _, own in pieces]
    number, own = pieces[best := int(np.argmax([each.max() for each in sizes]))]
    depth = ndimage.distance_transform_edt(np.pad(own == 1 + sizes[best].argmax(), 1))[1:-1, 1:-1]
    middle, lines = np.array(np.unravel_index(depth.argmax(), depth.shape)), []
    for angle in np.linspace(0, np.pi, 12, endpoint=False):
        steps = np.arange(-_LENGTH, _LENGTH + 1)[:, None] * [np.sin(angle), np.cos(angle)]
        points = np.rint(middle + steps).astype(int).clip(0, np.subtract(truth.shape, 1))
        runs = ndimage.label(depth[tuple(points.T)] > 0)[0]
        lines.append(points[runs == runs[_LENGTH]])
    return {
        "number": number,
        "radius": _RADIUS,
        "points": (max(lines, key=len)[:, ::-1] + 0.5).tolist(),
    }


def paint(client: TestClient, folder: Path, args: argparse.Namespace) -> list[float]:
    """Paint on the images that the page offers, and give each stroke's wait for its outline."""
    state: dict[str, Any] = {"image": None}
    seconds = []
    for _ in range(args.images):
        state = client.post("/next", json={"image": state["image"]}).json()
        truth, here = heads.mask_of(folder, {"file": str(state["name"])}), {"image": state["image"]}
        for number in range(1, truth.max() + 1):
            client.post("/class", json=here | {"name": str(number)})
        answer = client.get(f"/outline/{state['image']}")
        for turn in range(args.strokes):
            # Until there is a model, the classes take turns.
            shown = np.where(truth == turn, -1, truth)
            if answer.content:
                colours = np.asarray(Image.open(io.BytesIO(answer.content)))[..., None, :3]
                shown = resized(
                    (colours == masks.COLOURS[:9]).all(axis=3).argmax(axis=2), truth.shape
                )
            wanted, started = here | stroke(truth, shown), time.perf_counter()
            client.post("/stroke", json=wanted).raise_for_status()
            answer = client.get(f"/outline/{state['image']}")
            seconds.append(time.perf_counter() - started)
    return seconds


def main() -> None:
    parser = flags.parser(__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=["cells", "cracks"])
    parser.add_argument("--images", type=int, default=5)
    parser.add_argument("--strokes", type=int, default=8)
    args = flags.parse(parser)
    for name in args.sets:
        folder, scored = args.data / name, heads.draw(args, name, 0)[1][:_SCORED]
        with tempfile.TemporaryDirectory() as scratch:
            (images := Path(scratch, "images")).mkdir()
            for row in (
                r for r in folders.table(folder) if r["split"] == "train" and r not in scored
            ):
                (images / row["file"]).symlink_to(folders.image_path(folder, row).resolve())
            options, app = Options(masks=Path(scratch, "masks")), FastAPI()
            with starting.opened(Source.of(images, None, options), options, Reporter()) as routes:
                app.include_router(routes)
                seconds = paint(TestClient(app), folder, args)
            run = dgdn.train(images, masks=options.masks, out=Path(scratch, "run"), progress=False)
            given = [
                each.mask for each in run.predict([folders.image_path(folder, r) for r in scored])
            ]
        truths = [heads.mask_of(folder, row) for row in scored]
        found = outlines.score(
            zip(given, truths, strict=True), np.arange(len(given)), "012"[: truths[0].max() + 1]
        )
        print(f"{name}: {np.median(seconds):.2f} s for a stroke, and at most {max(seconds):.2f} s")
        print(
            f"{name}:",
            {key: round(value, 3) for key, value in heads.in_short(found).items()},
            flush=True,
        )


if __name__ == "__main__":
    main()
