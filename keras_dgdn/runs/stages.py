"""The stages of every run, in their order: learn, decide, export, score and report."""

import contextlib
import dataclasses
import hashlib
from collections.abc import Iterator
from typing import Any

from dgdn_runtime import InputError
from keras_dgdn import migrating
from keras_dgdn.data import known, understood
from keras_dgdn.data.source import Source
from keras_dgdn.features import overflow
from keras_dgdn.features.cache import open_cache
from keras_dgdn.judging.promises import Promises
from keras_dgdn.learners.trainer import Learned, Trainer
from keras_dgdn.options import Options
from keras_dgdn.progress.reports import Reporter
from keras_dgdn.report.presenter import Trained
from keras_dgdn.runs import records
from keras_dgdn.runs.folder import RunFolder
from keras_dgdn.runs.run import Run
from keras_dgdn.trained_model import TrainedModel
from keras_dgdn.training.recipes import Recipe
from keras_dgdn.using import opening


@contextlib.contextmanager
def claiming(folder: RunFolder, options: Options, reporter: Reporter) -> Iterator[Options]:
    """Hold a run's folder, and give the options under which a stopped run in it goes on."""
    with folder.claimed(options.overwrite), folder.explaining_stops(reporter.say):
        if migrating.is_older(stopped := folder.unfinished_settings()) and not options.overwrite:
            changes = migrating.resumed(vars(options), stopped)
            if "recipe" in changes:
                changes["recipe"] = Recipe(**changes["recipe"])
            options = dataclasses.replace(options, **changes)
        yield options


def _decide(model: TrainedModel, options: Options) -> list[str]:
    """Set the model's thresholds. If that fails, the run goes on with a warning."""
    try:
        model.decider.promise(Promises.of(options), model.metadata().class_names)
    except InputError as error:
        return [f"No threshold was set. {error}"]
    return []


def _mark_training_images(model: TrainedModel, trainer: Trainer) -> None:
    data, decider = trainer.given, model.decider
    decider.marks = known.adding(
        decider.marks, data.train.x, trainer.learned_rows(), data.preprocessing
    )


def _keep_features(model: TrainedModel, trainer: Trainer) -> None:
    """Compute the held-out images' features once, for this run's scores and for later runs."""
    data, target = trainer.scored(), trainer.kind.target
    for split in (data.validation, data.test):
        if split and model.backbone:
            images = split.x.subset(target.scored_rows(split))
            open_cache(model.backbone, data.preprocessing).keep(images, trainer.reporter.track)


def _begin(trainer: Trainer, folder: RunFolder) -> None:
    catalogue, options = trainer.catalogue, trainer.options
    reporter, shared = trainer.reporter, {"seed": options.seed, "size": trainer.data.image_shape}
    settings = records.fingerprint(catalogue) | shared | trainer.prepare()
    if places := trainer.data.preprocessing.region:
        settings["region"] = hashlib.sha256(places.encode()).hexdigest()
    resumed = folder.begin(settings, options.overwrite)
    reporter.log_to(folder.log)
    if resumed:
        reporter.say(f"Resuming the unfinished run in {folder.path}.")
    reporter.say(trainer.introduce())


def _fill(trainer: Trainer, source: Source, folder: RunFolder) -> tuple[Learned, dict[str, Any]]:
    from keras_dgdn.graphs.export import export_onnx

    catalogue, kind, options, reporter = (
        trainer.catalogue,
        trainer.kind,
        trainer.options,
        trainer.reporter,
    )
    model, record, network, alone = learned = trainer.train(folder.checkpoints)
    _mark_training_images(model, trainer)
    unkept = _decide(model, options)
    _keep_features(model, trainer)

    reporter.say("Exporting, scoring and writing the report.")
    folder.save_model(model)
    novelty = kind.target.always_novelty or model.usual_novelty
    export_onnx(model.for_export(), folder.export, novelty=novelty)
    served = opening.open_predictor(folder.export, known_images=True)
    metrics: dict[str, Any] = {"kind": kind.target.name} | records.counts(catalogue, trainer.given)
    metrics |= record | records.of_model(model) | trainer.judge(served, folder.export)
    metrics |= records.of_source(source)
    trained = Trained(trainer.scored(), model, served, network, alone)
    if basis := kind.presenter.conclude(trained, metrics, folder.report):
        basis.save(folder.basis, folder.digests())
    metrics["warnings"] += unkept + trainer.warnings()
    return learned, metrics


def run(trainer: Trainer, source: Source, folder: RunFolder) -> Run:
    """Fill a claimed folder, going on from an unfinished run there."""
    _begin(trainer, folder)
    with overflow.into(folder.unfinished):
        (model, _, network, _), metrics = _fill(trainer, source, folder)
    folder.finish(understood.split_rows(trainer.catalogue), metrics)
    for warning in metrics["warnings"]:
        trainer.reporter.warn(warning)
    return Run(folder.path, backbone=model.backbone and model.backbone.given, model=network)
