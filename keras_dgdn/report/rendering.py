"""What every `report.html` shares. It is one file, with no script and nothing to fetch."""

import functools
import itertools
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np

from dgdn_runtime.storage import replacing
from keras_dgdn.judging import side_by_side
from keras_dgdn.report import choices, figures, filing

if TYPE_CHECKING:
    from keras_dgdn.models.image_vae import ImageVAE

RECONSTRUCTIONS = 12


def redrawn(drawing: "ImageVAE | None", originals: np.ndarray) -> list[list[str]]:
    """Give pictures of these images and of their reconstructions, if the model can draw."""
    if not drawing:
        return []
    both = zip(originals, drawing.reconstruct(originals), strict=True)
    return [[figures.thumbnail(x, drawing.pixel_scale.get()) for x in pair] for pair in both]


def write_page(path: Path, template: str, metrics: dict[str, Any], **values: Any) -> None:
    """Fill a template that extends `base.html`. Among the values are the `pairs` of `redrawn`."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("keras_dgdn.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["percent"] = lambda share: "–" if share is None else f"{share:.1%}"
    templates.filters["hundred"] = lambda share: f"{100 * share:.{int(0 < share < 0.0095)}f}"
    known = [path.parent, *metrics["sources"], *metrics["label_tables"]]
    templates.filters["no_folders"] = functools.partial(filing.without_folders, known=known)
    templates.globals["side_by_side"] = side_by_side
    templates.globals["next_number"] = itertools.count().__next__
    html = templates.get_template(template).render(
        run=metrics,
        filed=filing.Filed.of(path.with_name("model.onnx")),
        promised=choices.describe(metrics["thresholds"]),
        name=Path(metrics["source"]).name,
        curves=metrics["steps"] and figures.curves(metrics["history"], metrics["kept_step"]),
        **values,
    )
    with replacing(path) as draft:
        draft.write_text(html, encoding="utf-8", errors="backslashreplace")
