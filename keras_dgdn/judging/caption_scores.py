"""Scoring captions as the COCO scorer does, and checking that they depend on the image."""

import importlib.util
import shutil
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_dgdn.judging import word_overlap
from keras_dgdn.judging.word_overlap import Words
from keras_dgdn.text.words import counted

TOKENIZATION = "lower case, split at spaces, without the punctuation around words"
NAMES = {f"bleu_{n}": f"BLEU-{n}" for n in range(1, 5)} | {
    "rouge_l": "ROUGE-L",
    "cider": "CIDEr",
    "meteor": "METEOR",
    "perplexity": "Perplexity",
}
NO_ESTIMATE = (
    "There are no scores, since no captioned image was held out. To get them, caption at least "
    "100 images, add a val/ folder, or pass --validation 0.2."
)
NO_METEOR = 'There is no METEOR score, which needs Java and `pip install ".[meteor]"`.'
# With fewer images, chance alone can make their own captions score no better than others'.
_LEAST_TO_JUDGE = 10
# A model is taken to ignore the image if shuffling leaves it this share of its CIDEr.
_KEPT_BY_SHUFFLING = 0.8


def _tokenized(texts: Sequence[str]) -> list[Words]:
    return [counted(unicodedata.normalize("NFC", t).lower()) for t in texts]


def _meteor(sentences: list[Words], references: list[list[Words]]) -> float | None:
    """None without the extra and a Java that runs. Its synonyms and paraphrases are English."""
    if not (importlib.util.find_spec("pycocoevalcap") and shutil.which("java")):
        return None
    from pycocoevalcap.meteor.meteor import Meteor

    def texts(images: list[list[Words]]) -> dict[int, list[str]]:
        # Its protocol separates fields by "|||".
        return {i: [" ".join(w).replace("|", " ") for w in own] for i, own in enumerate(images)}

    scorer = Meteor()
    try:
        return float(scorer.compute_score(texts(references), texts([[w] for w in sentences]))[0])
    except (OSError, ValueError):
        scorer.lock.release()  # Deleting the scorer would wait for it for ever.
        return None
    finally:
        scorer.meteor_p.kill()
        scorer.meteor_p.communicate()


def each_cider(captions: Sequence[str], references: Sequence[Sequence[str]]) -> np.ndarray:
    """Each image's CIDEr. Words are weighed by how rare they are among these references."""
    return word_overlap.cider(_tokenized(captions), list(map(_tokenized, references)))


def score(
    captions: Sequence[str], references: Sequence[Sequence[str]], meteor: bool = False
) -> dict[str, Any]:
    """The scores of one caption for each image, and under `shuffled`, of another image's."""
    truth = list(map(_tokenized, references))

    def scores(given: Sequence[str]) -> dict[str, Any]:
        bleu = word_overlap.bleu(sentences := _tokenized(given), truth)
        return {f"bleu_{n}": value for n, value in enumerate(bleu, start=1)} | {
            "rouge_l": float(word_overlap.rouge_l(sentences, truth).mean()),
            "cider": float(word_overlap.cider(sentences, truth).mean()),
        }

    # Each image hands its caption on to the next in a random circle, so none keeps its own.
    circle = np.random.default_rng(0).permutation(len(captions))
    others = np.roll(circle, 1)[np.argsort(circle)]
    return {
        "images": len(captions),
        **scores(captions),
        "meteor": _meteor(_tokenized(captions), truth) if meteor else None,
        "distinct": len(set(captions)) / len(captions),
        "shuffled": scores([captions[i] for i in others]),
        "tokenization": TOKENIZATION,
    }


def warnings(scored: dict[str, Any]) -> list[str]:
    """A warning if the captions fit other images about as well as their own."""
    own, shuffled = scored["cider"], scored["shuffled"]["cider"]
    if scored["images"] < _LEAST_TO_JUDGE or shuffled < _KEPT_BY_SHUFFLING * own:
        return []
    return [
        f"The model ignores the image: CIDEr is {own:.3f}, and {shuffled:.3f} with the images "
        f"shuffled. {scored['distinct']:.1%} of its captions are distinct. Train for longer, on "
        "more captions, or on a backbone."
    ]


def describe(scored: dict[str, Any]) -> str:
    """The scores as three lines."""

    def listed(found: dict[str, Any]) -> str:
        return ", ".join(f"{NAMES[k]} {found[k]:.3f}" for k in NAMES if found.get(k) is not None)

    return (
        f"{listed(scored)} on {scored['images']:,} images.\n"
        f"With the images shuffled: {listed(scored['shuffled'])}.\n"
        f"{scored['distinct']:.1%} of the captions are distinct. Tokenization: {TOKENIZATION}."
    )


def compare(
    captions: Sequence[str], others: Sequence[str], references: Sequence[Sequence[str]]
) -> dict[str, Any]:
    """The CIDEr of `others`, and what `captions` gain on it, with a 95% interval over images."""
    own, alone = each_cider(captions, references), each_cider(others, references)
    gain = own - alone
    margin = 1.96 * float(gain.std()) / np.sqrt(max(1, len(gain) - 1))
    interval = [float(gain.mean() - margin), float(gain.mean() + margin)]
    return {"cider": float(own.mean()), "captions_alone": float(alone.mean()), "interval": interval}


def verdict(compared: dict[str, Any]) -> str:
    """What the uncaptioned images were worth, as a sentence."""
    low, high = compared["interval"]
    worth = "helped" if low > 0 else "hurt" if high < 0 else "made no clear difference"
    return (
        f"The uncaptioned images {worth}: CIDEr is {compared['cider']:.3f} with them and "
        f"{compared['captions_alone']:.3f} without (95% interval of the gain: {low:+.3f} to "
        f"{high:+.3f})."
    )
