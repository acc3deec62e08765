"""The demo: a run on the digits that come with the package, and a picture of its answers."""

from pathlib import Path

import numpy as np

from keras_dgdn.data import reading
from keras_dgdn.progress.display import Watcher
from keras_dgdn.runs.folder import RunFolder
from keras_dgdn.runs.run import Run
from keras_dgdn.runs.training import train

DIGITS = Path(reading.__file__).parent / "demo" / "digits.npz"
CREDIT = "MNIST digits by Yann LeCun, Corinna Cortes and Christopher Burges (CC BY-SA 3.0)."
# A length in steps, unlike one in minutes, gives the same model each time.
STEPS = 1000
_SHOWN, _MISTAKES_SHOWN = 24, 6


def demo(out: Path, seed: int, steps: int, overwrite: bool, progress: Watcher) -> tuple[Run, Path]:
    """The run, and the picture in its folder."""
    run = train(
        DIGITS,
        out=out,
        seed=seed,
        steps=steps,
        validation=0,
        overwrite=overwrite,
        progress=progress,
    )
    from keras_dgdn.report.demo_picture import save_predictions

    with np.load(DIGITS) as digits:
        x, labels = digits["x_test"].reshape(-1, 28, 28, 1), list(map(str, digits["y_test"]))
    results = run.predict(x)
    wrong = [i for i, result in enumerate(results) if result.label != labels[i]][:_MISTAKES_SHOWN]
    rows = [i for i in range(len(x)) if i not in wrong][: _SHOWN - len(wrong)] + wrong
    title = (
        f"New digits above the model's redrawings. The last {len(wrong)} are its first mistakes. "
        f"Error with 100 labels: {run.metrics['test']['error']:.1%}"
    )
    shown, picture = (
        ([results[i] for i in rows], [labels[i] for i in rows]),
        RunFolder(out).demo_picture,
    )
    save_predictions(picture, x[rows], run.model.reconstruct(x[rows]), *shown, title)
    return run, picture
