"""`dgdn demo`."""

from pathlib import Path
from typing import Annotated

import typer

import dgdn_runtime
from keras_dgdn.cli import console, options, run_folder
from keras_dgdn.data import reading
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.tables import Columns

DIGITS = Path(reading.__file__).parent / "demo" / "digits.npz"
_MINUTES = 2.0
_SHOWN, _MISTAKES_SHOWN = 24, 6


def demo(
    out: options.Run = Path("dgdn-demo"),
    seed: options.Seed = 0,
    steps: Annotated[
        int | None, typer.Option(min=1, help="The run's length. By default, two minutes.")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Train on 100 labeled and 4,900 unlabeled digits, export, and serve 1,000 others."""
    run_folder.check_free(out, overwrite)
    console.say("MNIST digits by Yann LeCun, Corinna Cortes and Christopher Burges (CC BY-SA 3.0).")
    catalogue = Catalogue(DIGITS, None, Columns())
    data = reading.prepare(catalogue, validation=0)
    console.start_keras()
    from keras_dgdn.cli import fitting, running
    from keras_dgdn.report.demo_picture import save_predictions

    plan = fitting.Plan({"seed": seed}, steps, None if steps else _MINUTES)
    with run_folder.resumable(out):
        model, metrics = running.run(catalogue, data, plan, out, overwrite)
    assert data.test is not None
    x, labels = data.test.x[:], [data.class_names[n] for n in data.test.y]
    results = dgdn_runtime.load(out / "model.onnx").predict(x)
    wrong = [i for i, result in enumerate(results) if result.label != labels[i]][:_MISTAKES_SHOWN]
    rows = [i for i in range(len(x)) if i not in wrong][: _SHOWN - len(wrong)] + wrong
    title = (
        f"Held-out digits over their reconstructions, ending with the first {len(wrong)} mistakes. "
        f"Error with 100 labels: {metrics['test']['error']:.1%}"
    )
    shown = [results[i] for i in rows], [labels[i] for i in rows]
    save_predictions(out / "demo.png", x[rows], model.reconstruct(x[rows]), *shown, title)
    print(f"Picture: {out / 'demo.png'}")
