"""What counts as a word, and as a usable caption."""

import re
import unicodedata
from collections.abc import Iterable

from dgdn_runtime.metadata import ATTACHED

MAX_WORDS, MAX_CHARACTERS = 100, 2000
_MEANINGFUL, _APOSTROPHES = "%#&@", "'’"
# Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese are written without spaces.
_UNSPACED = re.compile(
    "([\u0e00-\u109f\u1780-\u17ff\u3001-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff])"
)


def _is_edge(character: str) -> bool:
    return unicodedata.category(character)[0] in "PZC" and character not in _MEANINGFUL


def _bare(token: str) -> str:
    if token[:1] in _APOSTROPHES and token[1:].isalpha() and len(token) <= 3:
        return token  # The end of "man 's" or "they 're".
    return token.strip("".join(filter(_is_edge, token)))


def without_punctuation(tokens: Iterable[str]) -> list[str]:
    """The words among tokens that were cut at spaces. Marks inside a word stay: "t-shirt"."""
    return [word for word in map(_bare, tokens) if word]


def _pieces(word: str) -> list[str]:
    found: list[str] = []
    for piece in filter(None, _UNSPACED.split(word)):
        if found and unicodedata.category(piece[0])[0] == "M":  # A vowel's or a tone's mark
            found[-1] += piece
        else:
            found.append(ATTACHED * bool(found) + piece)
    return found


def in_pieces(words: Iterable[str]) -> list[str]:
    """Cut the scripts that have no spaces into characters, which `metadata.joined` joins again."""
    return [piece for word in words for piece in _pieces(word)]


def counted(text: str) -> list[str]:
    """Give the words of a text, or the characters of a script that has no spaces."""
    return without_punctuation(in_pieces(without_punctuation(text.split())))


def fault(caption: str) -> str | None:
    """Why a caption cannot be used, as words that follow "the caption"; None if it can."""
    if len(caption) > MAX_CHARACTERS:
        return f"has {len(caption):,} characters, and the limit is {MAX_CHARACTERS:,}"
    count = len(counted(caption))
    if count > MAX_WORDS:
        return f"has {count:,} words, and the limit is {MAX_WORDS}"
    return None if count else "is empty"
