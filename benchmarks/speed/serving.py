"""Serving: beside a plain CNN, from a cold start, and over a large folder."""

import functools
import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from PIL import Image

import keras_dgdn as dgdn
from benchmarks.common import flags
from benchmarks.common.plain_cnn import SHAPES, plain_twin
from benchmarks.common.timing import hardware, in_turn, show
from dgdn_runtime.session import open_session
from keras_dgdn.graphs.export import to_onnx
from keras_dgdn.judging import usual_pixels
from keras_dgdn.tracing.convert import convert

RUNTIME = "import sys, dgdn_runtime; dgdn_runtime.load(sys.argv[1]).predict(sys.argv[2])"
KERAS = (
    "import sys, keras_dgdn, numpy, PIL.Image;"
    "keras_dgdn.load(sys.argv[1])(numpy.asarray(PIL.Image.open(sys.argv[2]))[None])"
)
# Linux's count of the peak: unlike getrusage, it leaves out the parent's memory.
STREAM = (
    "import sys, time, dgdn_runtime; served = dgdn_runtime.load(sys.argv[1]); t = time.time();"
    "n = sum(1 for _ in served.stream(sys.argv[2]));"
    "print(n / (time.time() - t), open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
)


def plain_graph(model: dgdn.LabeledVAE) -> onnx.ModelProto:
    """The model's plain twin. Its biases are not zero, so that the converter keeps them."""
    import tensorflow as tf

    twin = plain_twin(model, normalization=False)
    twin.set_weights([w / 255 if w.ndim > 1 else w + 0.01 for w in twin.get_weights()])
    return convert(
        lambda image: {"probabilities": twin(tf.cast(image, "float32"))}, model.pixel_scale.get()
    )


def beside_plain_cnn() -> None:
    """The default model, and the paper's encoder with one draw and with its fifty."""
    for name, shape in SHAPES.items():
        images = np.random.default_rng(0).integers(0, 256, (64, *shape), "uint8")
        for recipe, all_draws in (("default", [0]), ("paper", [1, 50])):
            model = dgdn.LabeledVAE(shape, 10, recipe=recipe, seed=0)
            plain = plain_graph(model)
            model.decider.usual_pixels = usual_pixels.fit(images, model.pixel_scale.get())
            for draws, heat in itertools.product(all_draws, [True, False][: 2 - all_draws[0]]):
                graphs = (to_onnx(model, draws=draws, heat=heat), plain)
                sessions = [open_session(g.SerializeToString(), name, "cpu", None) for g in graphs]
                for size in (1, 64):
                    runs = [
                        functools.partial(s.run, None, {"image": images[:size]}) for s in sessions
                    ]
                    calls = max(1, (300 if size == 1 else 5) // max(draws, 1))
                    kind = f"{recipe}, {draws} draw{'s' * (draws > 1)}" if draws else recipe
                    kind += ", without heat" * (not heat)
                    ours, floor = in_turn(runs, 7 if draws < 50 else 3, calls)
                    show(f"{name} {kind}, batch {size} / plain CNN", ours, floor)


def python(script: str, *arguments: Path) -> str:
    """The output of a fresh process."""
    return subprocess.run(
        [sys.executable, "-c", script, *arguments], check=True, capture_output=True, text=True
    ).stdout


def cold_start_and_stream() -> None:
    """The first answer of a fresh process, and peak memory at 10,000 and at 100,000 files."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        saved, exported, image = folder / "m.keras", folder / "m.onnx", folder / "digit.png"
        model = dgdn.LabeledVAE(SHAPES["MNIST"], 10, seed=0)
        model.save(saved)
        model.export(exported)
        Image.fromarray(np.random.default_rng(0).integers(0, 256, (28, 28), "uint8")).save(image)
        starts = [
            functools.partial(python, KERAS, saved, image),
            functools.partial(python, RUNTIME, exported, image),
        ]
        keras_times, runtime_times = in_turn(starts, 3, 1)
        show("Cold start, Keras / dgdn_runtime", keras_times, runtime_times, "s")
        if not os.path.exists("/proc/self/status"):
            return
        (folder / "many").mkdir()
        data, found = image.read_bytes(), []
        for rows in (range(10_000), range(10_000, 100_000)):
            for row in rows:
                (folder / "many" / f"{row}.png").write_bytes(data)
            found.append(
                [float(word) for word in python(STREAM, exported, folder / "many").split()]
            )
        (_, few), (rate, many) = found
        print(
            f"Peak memory, 100,000 files / 10,000: {many / few:.3g}; "
            f"{many / 1024:.0f} / {few / 1024:.0f} MiB; {rate:,.0f} files a second"
        )


def main() -> None:
    flags.parser(__doc__).parse_args()
    os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    print(hardware(), flush=True)
    beside_plain_cnn()
    cold_start_and_stream()


if __name__ == "__main__":
    main()
