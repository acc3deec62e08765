import copy
import dataclasses
import re

import pytest
from helpers import ROOT, small_backbone

import keras_dgdn as dgdn
from keras_dgdn import migrating
from keras_dgdn.options import Options
from keras_dgdn.training import recipe_fields


def differences(recipe, other):
    theirs = dataclasses.asdict(other)
    return {k: v for k, v in dataclasses.asdict(recipe).items() if v != theirs[k]}


@pytest.mark.parametrize("captions", [False, True])
@pytest.mark.parametrize("backbone", [False, True])
def test_a_recipe_changes_only_what_it_names(captions, backbone):
    kind, network = dgdn.CaptioningVAE if captions else dgdn.ImageVAE, backbone and small_backbone()
    default = dgdn.Recipe.default(captions=captions, backbone=backbone)
    model = kind((12, 12, 1), recipe=dgdn.Recipe(steps=2000), backbone=network or None)
    assert differences(model.recipe, default) == {"steps": 2000}


def test_what_counts_as_named():
    default, plain = dgdn.Recipe.default(captions=True), dgdn.Recipe()
    assert plain.over(default) == default != plain
    same_as_plain = dgdn.Recipe(batch_size=plain.batch_size)
    assert differences(same_as_plain.over(default), default) == {"batch_size": plain.batch_size}
    assert copy.deepcopy(same_as_plain).named == {"batch_size"}
    # These name every field, so a stored model's recipe never takes a later default.
    for whole in (
        dgdn.Recipe.paper(),
        dgdn.Recipe.default(),
        dataclasses.replace(same_as_plain, steps=9),
        dgdn.Recipe(**dataclasses.asdict(plain)),
    ):
        assert whole.over(default) == whole


def test_each_field_is_explained_in_its_group_and_in_the_reference():
    page = (ROOT / "docs" / "research" / "recipe.md").read_text("utf-8")
    for group in dgdn.Recipe.__bases__:
        assert group.__module__ == recipe_fields.__name__
        names = [field.name for field in dataclasses.fields(group)]
        assert re.findall(r"^ {8}(\w+): ", group.__doc__, re.M) == names
        assert [name for name in names if f"| `{name}` |" not in page] == []


def test_what_an_earlier_release_stored_keeps_that_release_s_defaults():
    stored = dataclasses.asdict(dgdn.Recipe.default(batch_size=48, steps=900))
    del stored["places"]
    earlier = stored | {"places": False}
    assert migrating.model_config({"format_version": 3, "recipe": stored})["recipe"] == earlier
    settings = {"format_version": 3, "recipe": stored, "steps": 900, "architecture": "2@3"}
    for given in ({}, {"recipe": dgdn.Recipe(steps=900)}, {"start_from": "photos"}):
        options = Options(**given)
        changes = migrating.resumed(vars(options), settings)
        recipe = dataclasses.replace(options, **changes).recipe
        model = dgdn.LabeledVAE((41, 41, 1), 2, architecture="2@3", recipe=dgdn.Recipe(**recipe))
        assert dataclasses.asdict(model.recipe) == earlier
