"""`dgdn demo`."""

from pathlib import Path
from typing import Annotated

import typer

from keras_dgdn.cli import console, options
from keras_dgdn.progress.display import Display
from keras_dgdn.runs import demo as demos


def demo(
    out: options.Run = Path("dgdn-demo"),
    seed: options.Seed = 0,
    steps: Annotated[int, typer.Option(min=1, help="The run's length.")] = demos.STEPS,
    overwrite: options.Overwrite = False,
) -> None:
    """Train on 100 labeled and 4,900 unlabeled digits, export, and serve 1,000 others."""
    console.say(demos.CREDIT)
    with Display() as display:
        run, picture = demos.demo(out, seed, steps, overwrite, display)
    print(run)
    print(f"Picture: {picture}")
