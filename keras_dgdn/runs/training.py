"""A whole run: read, train, export, score and report."""

import dataclasses
import functools
import os
from typing import Any

import dgdn_runtime
from dgdn_runtime import InputError
from keras_dgdn.data import photographs
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.data.images import UNLABELED, Grouping, ImageSet
from keras_dgdn.data.source import AnyPath, Source, as_path
from keras_dgdn.data.tables import Columns
from keras_dgdn.judging.promises import Promises
from keras_dgdn.learners import folding, memory
from keras_dgdn.models import architectures
from keras_dgdn.progress.display import Watcher, reporting
from keras_dgdn.progress.reports import Reporter
from keras_dgdn.runs import migrating, records, tasks
from keras_dgdn.runs.folder import RunFolder
from keras_dgdn.runs.request import Request
from keras_dgdn.runs.run import Run
from keras_dgdn.training.recipes import Recipe, get_recipe
from keras_dgdn.using import opening


def train(
    images: AnyPath,
    labels: AnyPath | None = None,
    *,
    out: AnyPath,
    captions: AnyPath | None = None,
    seed: int = 0,
    steps: int | None = None,
    minutes: float | None = None,
    augment: Any = None,
    backbone: Any = None,
    compare: bool = False,
    start_from: AnyPath | None = None,
    validation: float | None = None,
    size: int | None = None,
    file_column: str | None = None,
    label_column: str | None = None,
    caption_column: str | None = None,
    group_column: str | None = None,
    multi_label: bool = False,
    exclude: Any = None,
    encoding: str | None = None,
    recipe: str | Recipe | None = None,
    head: str | None = None,
    cell: str | None = None,
    two_step: bool = False,
    architecture: str | None = None,
    cross_validate: bool | None = None,
    recall: Any = None,
    max_error: float | str | None = None,
    false_alarms: float | str | None = None,
    overwrite: bool = False,
    verbose: bool = False,
    progress: Watcher = None,
) -> Run:
    """Train on a folder of images, and write the model, its ONNX file and a report in `out`.

    This is `dgdn train`, and each of its flags is a keyword. Labels give a classifier, and captions
    a captioner. Images of one class, or without labels, give a model that flags unusual images. If
    the run is stopped, the same call resumes it.

    Args:
        images: A folder, or an `.npz` file.
        labels: A table of files and labels. Without one, each folder is a class.
        out: The folder to write.
        captions: A file of captions, or a folder with a `.txt` file for each image.
        seed: Fixes every random choice.
        steps: The run's length. By default, it follows the data.
        minutes: The run's length as a time instead.
        augment: What leaves a label unchanged: "upright", "photo", "overhead", "none" or a layer.
        backbone: A pretrained network to build on, such as "hf://facebook/dinov2-small".
        compare: Also train without the unlabeled images, and say what they were worth.
        start_from: A `.keras` file or a preset whose weights the new classifier starts from.
            The preset "photos" suits images of any kind and size.
        validation: The share of the labels to hold out. By default a fifth, if there are enough
            and the run does not cross-validate.
        size: The longer side to resize files to.
        file_column: The header of the table's file names, if it is not a usual one.
        label_column: Likewise, of its labels.
        caption_column: Likewise, of its captions.
        group_column: Likewise, of groups that must stay on one side of the split.
        multi_label: Whether an image may have several labels, or none that applies.
        exclude: A pattern such as "*.png", or a list of them, for files to leave out.
        encoding: The code page of a table that is not Unicode, such as "cp1251".
        recipe: How to train: "default", "paper", "vae-d" or a `Recipe`.
        head: The classifier, "svm" or "softmax".
        cell: The caption head, "gru" or "lstm".
        two_step: Train on the images first, and then only the caption head.
        architecture: The network, such as "30@8/3, 80@6".
        cross_validate: Whether to judge a classifier by hiding its labels in turn. That is the
            default on a backbone. From scratch it trains three more models.
        recall: The share of a class to find, as `{"defect": 0.95}` or `"defect=0.95"`.
        max_error: The error that the answers which are called `sure` must keep to.
        false_alarms: The share of images like the training set that may be flagged as novel.
        overwrite: Replace an earlier run in `out`. Files that no run wrote stay.
        verbose: Let the usual bar also show the terms of the objective.
        progress: A function to call with each report of progress, or False for silence. By
            default, a terminal or a notebook shows a bar.

    Raises:
        ValueError: If the input cannot be used. The message says why.
    """
    columns = Columns(
        file_column, label_column, group_column, caption_column, encoding, multi_label
    )
    request = Request(
        source=Source(images, labels, captions, columns, exclude),
        seed=seed,
        steps=steps,
        minutes=minutes,
        validation=validation,
        size=size,
        backbone=backbone,
        start_from=start_from,
        compare=compare,
        recipe=recipe,
        architecture=architecture,
        augment=augment,
        head=head,
        cell=cell,
        two_step=two_step,
        cross_validate=cross_validate,
        promises=Promises.check(recall, max_error, false_alarms),
    )
    folder = RunFolder.for_run(out, request.source.path)
    with reporting(progress, verbose) as reporter, folder.claimed(overwrite):
        request = (
            request if overwrite else migrating.continued(request, folder.unfinished_settings())
        )
        job = _Job(request, folder, reporter)
        with folder.explaining_stops(reporter.say):
            return Run(folder.path, model=job.run(overwrite))


class _Job:
    """The phases of one run, in their order."""

    def __init__(self, request: Request, folder: RunFolder, reporter: Reporter) -> None:
        self.request, self.folder, self.reporter = request, folder, reporter
        self.catalogue: Catalogue = request.source.catalogue()
        self.task = tasks.choose(self.catalogue, request)
        self.task.check_options(request)
        start = request.start_from
        self.earlier = opening.open_keras(start, request.backbone) if start else None
        beside = start and RunFolder.beside(start)
        self.learned = beside.trained_labels() if beside else set()
        _, recipe, backbone = self._network()
        self.request = dataclasses.replace(request, solved=backbone and recipe.patches)

    def _network(self) -> tuple[str | None, Recipe, bool]:
        """The model's architecture if it is given, its recipe, and whether it has a backbone."""
        if earlier := self.earlier:
            return earlier.architecture, earlier.recipe, bool(earlier.backbone)
        backbone = self.request.backbone is not None
        recipe = get_recipe(self.request.recipe, self.task.default_recipe(backbone))
        return self.request.architecture, recipe, backbone

    def _grouping(self, data: ImageSet) -> Grouping | None:
        """That of the training images, if the run cross-validates."""
        if not self.task.cross_validates(self.catalogue, self.request):
            return None
        return folding.grouping_of(data.train, () if self.request.solved else self.learned)

    def _read(self) -> ImageSet:
        request, earlier = self.request, self.earlier
        data = self.task.read(
            self.catalogue,
            request,
            self.learned,
            like=earlier.pixel_scale.get()
            if earlier and not architectures.is_general(earlier)
            else None,
            track=self.reporter.track,
            approve=lambda shape: memory.require_room(shape, *self._network()),
        )
        self.reporter.tell(self.catalogue)
        if refusal := self.task.refusal(data):
            raise InputError(refusal)
        if request.compare and not (data.validation or data.test):
            raise InputError(
                "Expected held-out labels for --compare. Add a val/ or test/ folder, or pass "
                "--validation 0.2."
            )
        if request.compare and UNLABELED not in data.train.y:
            raise InputError("Expected unlabeled images for --compare. Found that all are labeled.")
        if not (request.resizing.backbone or earlier) and photographs.look_like_photographs(data):
            self.reporter.say(photographs.ADVICE)
        return data

    def _announce(self, data: ImageSet, counts: dict[str, Any]) -> None:
        shape, skipped = "×".join(map(str, data.image_shape)), counts["unreadable"]
        self.reporter.say(
            f"Training on {counts['images']:,} images of {shape}. {self.task.introduce(data)}"
            + (
                f" Validating on {len(self.task.scored_rows(data.validation)):,}."
                if data.validation
                else ""
            )
            + (f" Unreadable files skipped: {skipped:,}." if skipped else "")
        )

    def run(self, overwrite: bool) -> Any:
        """Write the run's folder, going on from an unfinished run there, and return the model."""
        data, folder, reporter = self._read(), self.folder, self.reporter
        request, grouping = self.request, self._grouping(data)
        self.task.require_enough(data, request, grouping)
        opening.start_keras()
        from keras_dgdn.learners.fitting import fit
        from keras_dgdn.learners.plan import make_plan

        plan, model = make_plan(self.request, self.task, data, self.earlier)
        resumed = folder.begin(
            records.fingerprint(self.catalogue) | plan.settings(model), overwrite
        )
        reporter.log_to(folder.log)
        if resumed:
            reporter.say(f"Resuming the unfinished run in {folder.path}.")
        self._announce(data, metrics := records.counts(self.catalogue, data))
        train = functools.partial(fit, reporter=reporter, steps=plan.steps, minutes=plan.minutes)
        # Images that chose the weights could not also keep a promise about them.
        keep_best = self.task.keeps_best(model, data) and not request.promises.need_labels
        train = functools.partial(train, keep_best=keep_best)
        done, alone = train(model, self.task.for_fit(data), checkpoint=folder.checkpoint), None

        def of_fold(rest: ImageSet, turn: int) -> Any:
            other, phase = plan.build(rest), f"Cross-validating, {turn + 1} of {folding.FOLDS}:"
            other.summarizes = False
            train(other, rest, checkpoint=folder.fold_checkpoints[turn], phase=phase)
            return other

        if grouping and not request.solved:
            folding.cross_validate(model, data, grouping, of_fold)
        unkept = self.task.decide(model, data, request.promises)
        if self.request.compare:
            few = dataclasses.replace(data, train=data.train.subset(data.train.labeled()))
            other, phase = plan.build(few), f"Training on the {self.task.targets} alone"
            train(other, few, checkpoint=folder.comparison_checkpoint, phase=phase)
            alone = opening.KerasPredictor(other)
        if data.test:
            rows = self.task.scored_rows(data.test)
            model.modelled.keep(data.test.x.subset(rows), reporter.track)
        reporter.say("Exporting, scoring and writing the report.")
        folder.save_model(model)
        novelty = self.task.exports_novelty or model.usual_novelty
        model.export(folder.export, novelty=novelty)
        # The ONNX file would compute a backbone's features again.
        on_pixels = model.modelled.has_pixels
        served = (
            dgdn_runtime.load(folder.export)
            if on_pixels
            else opening.KerasPredictor(model, novelty)
        )
        metrics |= records.training(model, done)
        if table := self.request.source.labels:
            metrics["label_table"] = os.path.abspath(as_path(table, "labels"))
        self.task.conclude(tasks.Trained(data, model, served, alone), metrics, folder.report)
        metrics["warnings"] += unkept
        folder.finish(records.split_rows(self.catalogue), metrics)
        for warning in metrics["warnings"]:
            reporter.warn(warning)
        return model
