"""`dgdn demo`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from keras_dgdn.cli import console, flags
from keras_dgdn.progress.display import Display
from keras_dgdn.runs import demo as demos


@flags.adding("seed")
def demo(
    out: flags.Run = Path("dgdn-demo"),
    steps: Annotated[int, typer.Option(min=1, help="The run's length.")] = demos.STEPS,
    overwrite: flags.Overwrite = False,
    **keywords: Any,
) -> None:
    """Train on 100 labeled and 4,900 unlabeled digits, export, and serve 1,000 others."""
    console.say(demos.CREDIT)
    with Display() as display:
        run, picture = demos.demo(out, keywords["seed"], steps, overwrite, display)
    print(run)
    print(f"Picture: {picture}")
