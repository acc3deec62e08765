"""The table of kinds. A run's kind is chosen here, once, and is then stored with the run."""

from typing import NamedTuple

from dgdn_runtime.metadata import Metadata
from keras_dgdn.data.catalogue import Catalogue
from keras_dgdn.models import plans
from keras_dgdn.options import Options
from keras_dgdn.report.captions import CaptionPresenter
from keras_dgdn.report.classes import ClassPresenter
from keras_dgdn.report.normal import NormalPresenter
from keras_dgdn.report.numbers import NumberPresenter
from keras_dgdn.report.outlines import OutlinePresenter
from keras_dgdn.report.presenter import Presenter
from keras_dgdn.targets.captions import Captions
from keras_dgdn.targets.classes import Classes
from keras_dgdn.targets.heads import Numbers, Outlines
from keras_dgdn.targets.normal import Normal
from keras_dgdn.targets.tags import Tags
from keras_dgdn.targets.target import Target


class Kind(NamedTuple):
    """How one kind of target is read, how a DGDN for it is built, and how a model is scored."""

    target: Target
    plan: plans.Plan
    presenter: Presenter


KINDS = {
    target.name: Kind(target, plan, presenter(target))
    for target, plan, presenter in (
        (Classes(), plans.ClassPlan(), ClassPresenter),
        (Tags(), plans.ClassPlan(), ClassPresenter),
        (Normal(), plans.NormalPlan(), NormalPresenter),
        (Captions(), plans.CaptionPlan(), CaptionPresenter),
        (Numbers(), plans.Plan(), NumberPresenter),
        (Outlines(), plans.Plan(), OutlinePresenter),
    )
}


def _kind(several: bool, captions: object, classes: object) -> Kind:
    target = Tags if several else Captions if captions else Classes if classes else Normal
    return KINDS[target.name]


def of_data(catalogue: Catalogue, options: Options, table: bool) -> Kind:
    """Choose the kind for this data, whose labels may have come from a `table`.

    Two classes ask for a classifier, and so does a flag of its own.
    """
    if catalogue.target:
        return KINDS[catalogue.target]
    query = "SELECT count(DISTINCT class) FROM images WHERE split = 'train' AND class >= 0"
    # A table that labels no image at all is a mistake, which a classifier's refusal explains.
    in_vain = table and not catalogue.class_names
    asked = in_vain or options.head or options.compare or options.start_from
    return _kind(catalogue.multi_label, catalogue.has_captions, catalogue.one(query) > 1 or asked)


def of_model(about: Metadata) -> Kind:
    """Give the kind that a trained model states."""
    if about.number_names or about.outline_names:
        return KINDS[(Numbers if about.number_names else Outlines).name]
    return _kind(about.multi_label, about.vocabulary, about.class_names)
