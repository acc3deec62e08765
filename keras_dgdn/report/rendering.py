"""What every `report.html` shares. It is one file, with no script and nothing to fetch."""

from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from dgdn_runtime.storage import replacing
from keras_dgdn.judging import side_by_side
from keras_dgdn.report import choices, figures

RECONSTRUCTIONS = 12


def write_page(
    path: Path,
    template: str,
    model: Any,
    metrics: dict[str, Any],
    originals: np.ndarray,
    **values: Any,
) -> None:
    """Fill a template that extends `base.html`. `originals` are shown with reconstructions."""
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
    drawn = model.modelled.has_pixels
    pairs = zip(originals, model.reconstruct(originals), strict=True) if drawn else ()
    html = templates.get_template(template).render(
        run=metrics,
        promised=choices.describe(metrics["thresholds"]),
        name=Path(metrics["source"]).name,
        curves=figures.curves(metrics["history"], metrics["kept_step"]),
        pairs=[[figures.thumbnail(x, model.pixel_scale.get()) for x in pair] for pair in pairs],
        **values,
    )
    with replacing(path) as draft:
        draft.write_text(html, encoding="utf-8", errors="backslashreplace")
