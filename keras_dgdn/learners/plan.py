"""Filling in what a request leaves open: the network and the length of the run."""

import dataclasses
import hashlib
from typing import Any

from keras_dgdn.data.images import ImageSet
from keras_dgdn.models import architectures
from keras_dgdn.models.image_vae import ImageVAE
from keras_dgdn.runs.request import Request
from keras_dgdn.runs.tasks import Task
from keras_dgdn.training import sizing


@dataclasses.dataclass(frozen=True)
class Plan:
    """Everything but the data that decides a run's result."""

    task: Task
    keywords: dict[str, Any]
    steps: int | None
    minutes: float | None
    earlier: ImageVAE | None

    def build(self, data: ImageSet) -> ImageVAE:
        """The model before training."""
        model = self.task.build(data, self.keywords, self.earlier)
        model.tunes_inpainting = False
        return model

    def settings(self, model: ImageVAE) -> dict[str, Any]:
        """What must be the same for an unfinished run to go on, given the model that it builds."""
        weights = self.earlier.get_weights() if self.earlier else []
        return {
            "steps": self.steps,
            "minutes": self.minutes,
            "seed": model.seed,
            "size": model.image_shape,
            "recipe": dataclasses.asdict(model.recipe),
            "architecture": model.architecture,
            "augment": model.augment if isinstance(model.augment, str) else "a layer",
            "head": model.head and model.head.kind,
            "backbone": model.backbone and model.backbone.checksum,
            "two steps": model.targets.head_alone or None,
            "earlier model": hashlib.sha256(b"".join(w.tobytes() for w in weights)).hexdigest(),
        }


def make_plan(
    request: Request, task: Task, data: ImageSet, earlier: ImageVAE | None
) -> tuple[Plan, ImageVAE]:
    """The plan for this data, and the untrained model that it builds."""
    keywords = request.model_keywords
    if request.backbone is not None and not earlier:
        keywords["backbone"] = request.backbone
    plan = Plan(task, keywords, request.steps, request.minutes, earlier)
    model = plan.build(data)  # This also refuses settings that do not fit.
    if "backbone" in keywords:
        keywords["backbone"] = model.backbone  # A second model need not fetch it again.
    usual_network = not (earlier or request.architecture) and model.recipe.networks == "default"
    factor = sizing.width_factor(len(data.train.y), request.minutes)
    if usual_network and model.modelled.has_pixels and factor > 1:
        wider = {"architecture": architectures.widen(model.architecture, factor)}
        plan = dataclasses.replace(plan, keywords=keywords | wider)
        model = plan.build(data)
    if request.steps is None and request.minutes is None:
        # A recipe that names its steps is followed. Otherwise they follow the data.
        named = "steps" in getattr(request.recipe, "named", ())
        steps = model.recipe.steps if named else task.steps(model, data)
        plan = dataclasses.replace(plan, steps=steps)
    return plan, model
