"""What every `report.html` shares. It is one file, with no script and nothing to fetch."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np

from dgdn_runtime.storage import replacing
from keras_dgdn.judging import side_by_side
from keras_dgdn.report import choices, figures

if TYPE_CHECKING:
    from keras_dgdn.models.image_vae import ImageVAE

RECONSTRUCTIONS = 12


def write_page(
    path: Path,
    template: str,
    drawing: "ImageVAE | None",
    metrics: dict[str, Any],
    originals: np.ndarray,
    **values: Any,
) -> None:
    """Fill a template that extends `base.html`. A model that is `drawing` redraws `originals`."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("keras_dgdn.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["percent"] = lambda share: "–" if share is None else f"{share:.1%}"
    templates.filters["hundred"] = lambda share: f"{100 * share:.{int(0 < share < 0.0095)}f}"
    templates.globals["side_by_side"] = side_by_side
    pairs = []
    if drawing:
        both = zip(originals, drawing.reconstruct(originals), strict=True)
        pairs = [[figures.thumbnail(x, drawing.pixel_scale.get()) for x in pair] for pair in both]
    html = templates.get_template(template).render(
        run=metrics,
        promised=choices.describe(metrics["thresholds"]),
        name=Path(metrics["source"]).name,
        curves=metrics["steps"] and figures.curves(metrics["history"], metrics["kept_step"]),
        pairs=pairs,
        **values,
    )
    with replacing(path) as draft:
        draft.write_text(html, encoding="utf-8", errors="backslashreplace")
