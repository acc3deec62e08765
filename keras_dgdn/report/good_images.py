"""What a density of good images found among them: the products, and the strays."""

from typing import Any

import numpy as np

from keras_dgdn.learning.describing import Described
from keras_dgdn.report import overlays
from keras_dgdn.report.presenter import Trained

# Clean images have about one stray in a hundred. The warning comes at this many and this share.
_MANY, _LARGE_SHARE = 3, 0.03
_SHOWN = 24


def described(trained: Trained) -> Described | None:
    """Give what the density made of the training images, if the run has one of good images."""
    return getattr(trained.model, "described", None)


def card(trained: Trained, found: Described, row: int) -> dict[str, Any]:
    """Give a training image's card, with the novelty that it had while it was hidden."""
    shown = overlays.card(trained.served, trained.data.train, row)
    return shown | {"novelty": float(found.descriptions[row, -1])}


def conclude(trained: Trained, metrics: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Add `products` and `strays` to the metrics. Give the page's values, and any warning."""
    if not (found := described(trained)):
        return {}, []
    surprise, train, products = found.descriptions[:, -1], trained.data.train, list[Any]()
    strays = found.strays[np.argsort(-surprise[found.strays], kind="stable")]
    metrics |= {"strays": [train.files[row] for row in strays], "products": []}
    for number, turned in enumerate(found.turned.tolist()):
        own = found.judges[found.products[found.judges] == number]
        facts = {"images": int(np.sum(found.products == number)), "turned": turned}
        usual = own[np.argsort(surprise[own])[len(own) // 2]]
        metrics["products"].append(facts | {"example": train.files[usual]})
        products.append(card(trained, found, usual) | facts | {"heat": None, "boxes": []})
    warning = (
        f"{len(strays):,} of the {len(found.judges):,} good training images look faulty, so they "
        "neither taught the model nor set its threshold. The report shows them. If they are good, "
        "images like them will be flagged: pass them in a second folder, as corrections."
    )
    many = len(strays) >= max(_MANY, _LARGE_SHARE * len(found.judges))
    cards = [card(trained, found, row) for row in strays[:_SHOWN]]
    return {"products": products, "strays": cards}, [warning] * many
