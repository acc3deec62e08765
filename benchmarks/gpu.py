"""Training and inference times on a GPU, written to a JSON file.

With --allow-cpu it runs without one, which shows that the command works and nothing about a GPU.
"""

import argparse
import functools
import itertools
import json
import statistics
import sys
from pathlib import Path
from typing import Any

import keras
import numpy as np
from plain_cnn import SHAPES
from ratios import hardware, in_turn
from steps import StepTimer, random_problem

import keras_dgdn as dgdn
from dgdn_runtime.storage import replacing


def gpus() -> list[str]:
    """The names of the GPUs that Keras's backend sees."""
    if keras.backend.backend() == "jax":
        import jax

        return [device.device_kind for device in jax.devices() if device.platform == "gpu"]
    import tensorflow as tf

    details = map(tf.config.experimental.get_device_details, tf.config.list_physical_devices("GPU"))
    return [each.get("device_name", "GPU") for each in details]


def measure(
    shape: tuple[int, ...], recipe: str, dtype: str, xla: bool, options: argparse.Namespace
) -> dict[str, Any]:
    """Milliseconds per training step, and per predicted image with the copies to and fro."""
    x, y = random_problem(shape)
    model = dgdn.LabeledVAE(shape, 10, recipe=recipe, dtype=dtype, seed=0)
    model.compile(jit_compile=xla)
    step = StepTimer().of(model, x, y, steps=options.steps)
    batch = np.resize(x, (options.batch, *shape))
    (times,) = in_turn([functools.partial(model.predict_on_batch, batch)], 3, 1)
    return {"step_ms": 1000 * step, "image_ms": 1000 * statistics.median(times) / len(batch)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="the JSON file to write")
    parser.add_argument("--steps", type=int, default=200, help="timed steps for each setting")
    parser.add_argument("--batch", type=int, default=1024, help="images in a timed prediction")
    parser.add_argument("--shapes", choices=SHAPES, nargs="+", default=list(SHAPES))
    parser.add_argument("--recipes", nargs="+", default=["default", "paper"])
    parser.add_argument("--allow-cpu", action="store_true")
    options = parser.parse_args()
    if not gpus() and not options.allow_cpu:
        sys.exit(f"Expected a GPU. Found none on the {keras.backend.backend()} backend.")
    rows = []
    xla_choices = [True] if keras.backend.backend() == "jax" else [False, True]
    for name, recipe, dtype, xla in itertools.product(
        options.shapes, options.recipes, ["float32", "mixed_bfloat16"], xla_choices
    ):
        setting = {"shape": name, "recipe": recipe, "dtype": dtype, "xla": xla}
        rows.append(setting | measure(SHAPES[name], recipe, dtype, xla, options))
        print(rows[-1], flush=True)
    found = {
        "gpus": gpus(),
        "cpu": hardware(),
        "backend": keras.backend.backend(),
        "keras": keras.__version__,
    }
    with replacing(options.out) as draft:
        draft.write_text(json.dumps(found | {"rows": rows}, indent=2))


if __name__ == "__main__":
    main()
