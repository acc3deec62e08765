"""The names, arguments and flags that the docs have promised. Lines may be added, never changed.

A signature lists the positional arguments in order, and after `*` those that go by name. A later
release may add arguments, if they have defaults and come after these.
"""

import ast
import dataclasses
import inspect
import operator
import types

import numpy as np
import pytest
import typer
from helpers import ROOT, shapes

import dgdn_runtime
import keras_dgdn as dgdn
from keras_dgdn.cli.app import app

OPTIONS = "multi_label exclude encoding"
COLUMNS = f"file_column label_column caption_column {OPTIONS}"
MODEL = "recipe architecture augment backbone seed"
SIGNATURES = {
    "ImageVAE": f"image_shape * {MODEL}",
    "ImageVAE.compile": "optimizer loss",
    "ImageVAE.fit": "x y batch_size epochs verbose callbacks validation_split validation_data "
    "shuffle * steps minutes initial_epoch steps_per_epoch method",
    "ImageVAE.evaluate": "x y",
    "ImageVAE.predict": "x",
    "ImageVAE.encode": "x * draws method",
    "ImageVAE.reconstruct": "x",
    "ImageVAE.decode": "codes",
    "ImageVAE.sample": "n label * seed",
    "ImageVAE.inpaint": "x missing",
    "ImageVAE.novelty": "x",
    "ImageVAE.is_novel": "x",
    "ImageVAE.set_thresholds": "recall max_error false_alarms",
    "ImageVAE.log_likelihood": "x * draws",
    "ImageVAE.save": "filepath overwrite",
    "ImageVAE.save_to_preset": "folder * card overwrite",
    "ImageVAE.export": "filepath format * draws novelty",
    "LabeledVAE": "image_shape classes * head multi_label",
    "LabeledVAE.from_model": "earlier classes * image_shape",
    "LabeledVAE.predict": "x * draws method",
    "LabeledVAE.calibrate": "x y",
    "LabeledVAE.fit_transductive": "x y",
    "CaptioningVAE": "image_shape * cell two_step",
    "CaptioningVAE.caption": "x * beam temperature draws seed",
    "CaptioningVAE.perplexity": "x captions * draws",
    "CaptioningVAE.export": "filepath format * draws beam novelty",
    "Recipe": "* networks activation normalization code_size pooling pool_scale learned_prior "
    "pixels mask inference draws gamma precision estimator bound_weight bound_every "
    "latent_label_weight label_weight softmax_weight consistency_weight threshold teacher_decay "
    "contrast_weight contrast_temperature augment augment_strength batch_size image_batch_size "
    "labeled_share steps learning_rate muon schedule weight_decay feature_side feature_dropout "
    "neighbours caption_units word_size dropout code_every_step attention tie_words bag_weight "
    "pack caption_passes beam length_power repeat_penalty patches textures rare_share",
    "Recipe.default": "* captions backbone",
    "Recipe.paper": "",
    "read_images": f"images labels * captions size like validation seed {COLUMNS} group_column "
    "backbone",
    "check": f"images labels * captions {COLUMNS} group_column validation size minutes backbone "
    "seed progress examples",
    "train": f"images labels * out captions {COLUMNS} group_column validation size seed steps "
    "minutes augment backbone compare start_from recipe head cell two_step architecture overwrite "
    "verbose progress cross_validate recall max_error false_alarms",
    "distill": "teacher images labels * out seed steps minutes size start_from backbone "
    f"{OPTIONS} file_column label_column group_column overwrite verbose progress",
    "label": f"images labels * backbone port browser size {OPTIONS} file_column label_column "
    "group_column",
    "suggest": f"images labels count * backbone {OPTIONS} file_column label_column group_column "
    "progress",
    "Run": "path * backbone",
    "Run.predict": "images * on_error heat_maps sort_into exclude",
    "Run.evaluate": f"images labels * captions {COLUMNS} on_error progress",
    "Run.suggest": f"images labels count * {OPTIONS} file_column label_column group_column "
    "progress",
    "load": "path custom_objects * backbone",
    "from_preset": "source * backbone",
    "list_presets": "",
    "mix_datasets": "labeled unlabeled",
    "pictures": "model x",
    "layers.StochasticPooling2D": "pool_size * logits return_switches padding inference "
    "hidden_units initial_scale seed",
    "layers.StochasticUnpooling2D": "pool_size * padding output_size seed",
    "layers.GaussianCode": "units * hidden_units kl_weight seed",
    "layers.BayesianSVM": "classes * gamma prior_precision seed",
    "layers.BayesianSVM.loss": "",
    "layers.SVMLoss": "gamma",
    "lecture.Autoencoder": "image_shape * code_size hidden_units seed",
    "lecture.Autoencoder.encode": "x",
    "lecture.Autoencoder.decode": "codes",
    "lecture.Autoencoder.reconstruct": "x",
    "lecture.Autoencoder.export": "filepath format",
    "lecture.DenseVAE": "image_shape * code_size hidden_units seed",
    "lecture.DenseVAE.sample": "n * seed",
    "lecture.DenseVAE.log_likelihood": "x * draws",
    "lecture.StyleVAE": "image_shape classes * code_size hidden_units seed",
    "lecture.StyleVAE.decode": "codes label",
    "lecture.StyleVAE.restyle": "x",
    "lecture.StyleVAE.sample": "n label * seed",
    "runtime.load": "path device * threads",
    "runtime.ServedModel.predict": "images",
    "runtime.ServedModel.stream": "images * on_error",
    "runtime.ServedModel.read": "source",
    "runtime.Prediction": "file label probability probabilities code caption novelty novel heat "
    "sure labels",
    "runtime.serve": "served * port host max_pixels",
    "runtime.Tally": "served",
    "runtime.Tally.add": "result",
}
TABLE = "--labels --file-column --label-column --multi-label --exclude --encoding"
CAPTIONS = "--captions --caption-column"
READING = f"{TABLE} {CAPTIONS} --group-column --validation --size --seed"
THRESHOLDS = "--recall --max-error --false-alarms"
COMMANDS = {
    "demo": "--out --seed --steps --overwrite",
    "check": f"images {READING} --json --minutes --backbone",
    "train": f"images {READING} --out --steps --minutes --augment --backbone --compare "
    "--start-from --recipe --head --cell --two-step --architecture --overwrite --verbose "
    f"--cross-validate {THRESHOLDS}",
    "distill": f"teacher images {TABLE} --group-column --out --seed --steps --minutes --size "
    "--start-from --backbone --overwrite --verbose",
    "predict": "model images --json --csv --device --beam --temperature --draws --seed --novelty "
    "--backbone --heat-maps --sort-into --exclude",
    "serve": "model --port --host --max-pixels --device --backbone",
    "evaluate": f"model images {TABLE} {CAPTIONS} --json --device --beam --backbone",
    "suggest": f"model images {TABLE} --group-column --count --out --overwrite --device --backbone",
    "label": f"images {TABLE} --group-column --backbone --port --browser --size",
    "embed": "model images --out --overwrite --device --backbone",
    "pictures": "model images --out --overwrite",
    "export": "model out --draws --int8 --images --max-changed --beam --novelty --backbone "
    f"{THRESHOLDS}",
    "zoo list": "--json",
    "zoo get": "name --out --overwrite --backbone",
}
NAMES = types.SimpleNamespace(**vars(dgdn), runtime=dgdn_runtime)


@pytest.mark.parametrize("name", SIGNATURES)
def test_a_signature(name):
    positional, _, named = (part.split() for part in SIGNATURES[name].partition("*"))
    function = operator.attrgetter(name)(NAMES)
    found = inspect.signature(function.__init__ if inspect.isclass(function) else function)
    given = {key: each for key, each in found.parameters.items() if key != "self"}
    assert list(given)[: len(positional)] == positional
    assert all(given[key].kind == given[key].POSITIONAL_OR_KEYWORD for key in positional)
    assert set(named) <= set(given)
    for key in given.keys() - {*positional, *named, "args", "kwargs", "changes"}:
        assert given[key].default is not inspect.Parameter.empty


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command(name):
    command = typer.main.get_command(app)
    for word in name.split():
        command = command.commands[word]
    promised, found = COMMANDS[name].split(), {each.opts[0]: each for each in command.params}
    assert set(promised) <= set(found)
    assert [n for n in found if n[0] != "-"] == [n for n in promised if n[0] != "-"]
    assert not any(found[flag].required for flag in found.keys() - promised)


@pytest.mark.parametrize("name", ["check", "train"])
def test_each_flag_is_a_keyword_with_the_same_default(name):
    keywords = inspect.signature(getattr(dgdn, name)).parameters
    for flag in typer.main.get_command(app).commands[name].params:
        if flag.name != "as_json" and not flag.required:
            assert keywords[flag.name].default == flag.default


def test_no_module_imports_another_s_private_name():
    sources = [
        path
        for top in ("keras_dgdn", "export", "benchmarks")
        for path in (ROOT / top).rglob("*.py")
    ]
    imports = [
        n
        for path in sources
        for n in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(n, ast.ImportFrom)
    ]
    assert len(imports) > 100
    assert [each.name for node in imports for each in node.names if each.name[0] == "_"] == []


def test_no_two_classes_share_a_name():
    sources = [path for top in ("keras_dgdn", "export") for path in (ROOT / top).rglob("*.py")]
    nodes = [node for path in sources for node in ast.parse(path.read_bytes()).body]
    names = [node.name for node in nodes if isinstance(node, ast.ClassDef) and node.name[0] != "_"]
    assert len(names) > 100
    assert [name for name in set(names) if names.count(name) > 1] == []


def test_the_attributes(trained, captioner, run, tmp_path):
    def require(owner, names):
        assert [name for name in names.split() if not hasattr(owner, name)] == []

    require(trained, "class_names image_shape recipe architecture augment backbone seed")
    require(trained, "novelty_threshold encoder decoder head")
    require(captioner, "vocabulary two_step")
    require(dgdn_runtime.load(run / "model.onnx"), "class_names image_shape device")
    np.savez(tmp_path / "a.npz", x=shapes(3)[0])
    data = dgdn.read_images(tmp_path / "a.npz")
    require(data, "image_shape class_names train validation test")
    require(data.train, "x y files captions")
    assert issubclass(dgdn_runtime.InputError, ValueError)
    assert issubclass(dgdn_runtime.DeviceError, RuntimeError)
    assert dataclasses.replace(dgdn.Recipe.paper(), steps=7) == dgdn.Recipe.paper(steps=7)
