"""When two names that people typed mean the same thing."""

import unicodedata

SPLITS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}


def tidy(name: str) -> str:
    """`name` with composed accents, without zero-width marks, and with single inner spaces."""
    return " ".join(unicodedata.normalize("NFC", name).strip("\u200b\ufeff").split())


def key(name: str) -> str:
    """Names that differ only in case, spacing or the encoding of accents share a key."""
    return tidy(name).casefold()


def class_order(name: str) -> tuple[bool, int, str]:
    """Sorts numbers by value, and before words."""
    number = name.isdecimal() and len(name) < 20
    return not number, int(name) if number else 0, key(name)
