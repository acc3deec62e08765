"""Going on with a run that an earlier release began, whose defaults were others."""

import dataclasses
from typing import Any

from keras_dgdn.runs.folder import FORMAT_VERSION
from keras_dgdn.runs.request import Request
from keras_dgdn.training.recipes import Recipe


def continued(request: Request, stored: dict[str, Any]) -> Request:
    """`request`, with what it leaves open taken from `stored`, if those are such a run's."""
    version = stored.get("format_version", FORMAT_VERSION)
    if version >= FORMAT_VERSION:
        return request
    request = dataclasses.replace(request, older_format=version, cross_validate=False)
    if "recipe" not in stored:
        return request
    changes: dict[str, Any] = {}
    if not request.start_from and request.recipe in (None, "default"):
        changes["recipe"] = Recipe(**stored["recipe"])
    if version == 1 and not request.start_from:
        changes["architecture"] = request.architecture or stored["architecture"]
    if version == 1 and request.minutes is None:
        changes["steps"] = request.steps or stored["steps"]
    return dataclasses.replace(request, **changes)
