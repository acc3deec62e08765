"""Going on with a run that was stopped under format version 1, whose defaults were others."""

import dataclasses
from typing import Any

from keras_dgdn.runs.request import Request
from keras_dgdn.training.recipes import Recipe


def continued(request: Request, stored: dict[str, Any]) -> Request:
    """`request`, with what it leaves open taken from `stored`, if those are such a run's."""
    if stored.get("format_version") != 1 or "recipe" not in stored:
        return request
    changes: dict[str, Any] = {"first_format": True}
    if not request.start_from:
        changes["architecture"] = request.architecture or stored["architecture"]
        if request.recipe in (None, "default"):
            changes["recipe"] = Recipe(**stored["recipe"])
    if request.minutes is None:
        changes["steps"] = request.steps or stored["steps"]
    return dataclasses.replace(request, **changes)
