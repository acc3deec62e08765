"""`dgdn evaluate`."""

import json
from typing import Any

from keras_dgdn import kinds
from keras_dgdn.cli import console, flags
from keras_dgdn.data.source import Source
from keras_dgdn.options import Options
from keras_dgdn.runs.folder import RunFolder
from keras_dgdn.runs.run import Run
from keras_dgdn.using import evaluating
from keras_dgdn.using.opening import open_predictor


@flags.of(Run.evaluate)
def evaluate(
    model: flags.Model,
    images: flags.Folder,
    labels: flags.Labels = None,
    as_json: flags.Json = False,
    device: flags.Device = "cpu",
    beam: flags.Beam = None,
    backbone: flags.LocalBackbone = None,
    **keywords: Any,
) -> None:
    """Score a model on labeled or captioned images; on the test split, if there are splits.

    A model of what is normal is scored by how well it tells that class from all the others.
    Images that the model learned from are left out.
    """
    predictor = open_predictor(
        model, device, backbone, novelty=None, perplexity=True, known_images=True, beam=beam
    )
    with console.reporter() as reporter:
        source, skipped = Source.of(images, labels, Options(**keywords)), console.Skipped()
        listed = run.listed_in(source.path) if (run := RunFolder.beside(model)) else ()
        found = evaluating.evaluate(predictor, model, source, reporter, skipped, listed)
    presenter = kinds.of_model(predictor.metadata).presenter
    print(json.dumps(found) if as_json else presenter.describe(found))
    skipped.finish()
