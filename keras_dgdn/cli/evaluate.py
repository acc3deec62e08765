"""`dgdn evaluate`."""

import json

from keras_dgdn.cli import console, options
from keras_dgdn.data.source import Source
from keras_dgdn.data.tables import Columns
from keras_dgdn.runs import tasks
from keras_dgdn.using import evaluating
from keras_dgdn.using.opening import open_predictor


def evaluate(
    model: options.Model,
    images: options.Images,
    labels: options.Labels = None,
    captions: options.Captions = None,
    as_json: options.Json = False,
    file_column: options.FileColumn = None,
    label_column: options.LabelColumn = None,
    caption_column: options.CaptionColumn = None,
    multi_label: options.MultiLabel = False,
    exclude: options.Exclude = None,
    encoding: options.Encoding = None,
    device: options.Device = "cpu",
    beam: options.Beam = None,
    backbone: options.LocalBackbone = None,
) -> None:
    """Score a model on labeled or captioned images; on the test split, if there are splits.

    A model of what is normal is scored by how well it tells that class from all the others.
    """
    predictor = open_predictor(
        model, device, backbone, novelty=None, perplexity=True, known_images=True, beam=beam
    )
    columns = Columns(file_column, label_column, None, caption_column, encoding, multi_label)
    with console.reporter() as reporter:
        source, skipped = Source(images, labels, captions, columns, exclude), console.Skipped()
        found = evaluating.evaluate(predictor, model, source, reporter, skipped)
    print(json.dumps(found) if as_json else tasks.of_model(predictor.metadata).describe(found))
    skipped.finish()
