"""What counts as a word, and as a usable caption."""

import unicodedata
from collections.abc import Iterable

MAX_WORDS, MAX_CHARACTERS = 100, 2000
_MEANINGFUL, _APOSTROPHES = "%#&@", "'’"


def _is_edge(character: str) -> bool:
    return unicodedata.category(character)[0] in "PZC" and character not in _MEANINGFUL


def _bare(token: str) -> str:
    if token[:1] in _APOSTROPHES and token[1:].isalpha() and len(token) <= 3:
        return token  # The end of "man 's" or "they 're".
    return token.strip("".join(filter(_is_edge, token)))


def without_punctuation(tokens: Iterable[str]) -> list[str]:
    """The words among tokens that were cut at spaces. Marks inside a word stay: "t-shirt"."""
    return [word for word in map(_bare, tokens) if word]


def fault(caption: str) -> str | None:
    """Why a caption cannot be used, as words that follow "the caption"; None if it can."""
    if len(caption) > MAX_CHARACTERS:
        return f"has {len(caption):,} characters, and the limit is {MAX_CHARACTERS:,}"
    count = len(without_punctuation(caption.split()))
    if count > MAX_WORDS:
        return f"has {count:,} words, and the limit is {MAX_WORDS}"
    return None if count else "is empty"
