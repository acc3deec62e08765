"""When two names that people typed mean the same thing."""

import collections
import re
import unicodedata

SPLITS = {
    "train": "train",
    "training": "train",
    "restval": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "dev": "val",
    "eval": "test",
    "evaluation": "test",
    "test": "test",
    "testing": "test",
}
# A class with one of these names is that of the images in which nothing is wrong.
NORMAL = ("good", "normal", "ok", "pass")
# A class with one of these is that of the images in which something is.
FAULTY = ("defect", "defects", "defective", "faulty", "bad", "ng", "nok", "fail", "reject")
# What pandas, R, databases and spreadsheets in several languages write for a missing value.
_MISSING = re.compile(r"nan|<na>|\\n|#(n/?[abdv]|н/д|div/0!|name\?|(null|num|ref|value)!)", re.I)
# Not NFKC, which would also make one name of x² and x2.
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}


def tidy(name: str) -> str:
    """`name` with composed accents, without zero-width marks, and with single inner spaces."""
    return " ".join(unicodedata.normalize("NFC", name).strip("\u200b\ufeff").split())


def key(name: str) -> str:
    """Names that differ only in case, spacing, width or the encoding of accents share a key."""
    return tidy(name).translate(_FULL_WIDTH).casefold()


def class_key(name: str) -> str:
    """As `key`, and `1.0` shares that of `1`, since programs write whole numbers both ways."""
    found = key(name)
    if re.fullmatch(r"-?\d[.,]\d+e[-+]\d\d", found):  # As NumPy and spreadsheets write them.
        found = repr(float(found.replace(",", ".")))
    return re.sub(r"^(-?\d+)[.,]0{1,2}$|^(-?\d+)\.0+$", r"\1\2", found)


def is_missing(cell: str) -> bool:
    """Whether a program wrote this in place of a value."""
    return bool(_MISSING.fullmatch(cell))


def look_alikes(names: list[str]) -> list[list[str]]:
    """Groups of names that differ only in punctuation: perhaps a slip, perhaps C and C#."""
    groups = collections.defaultdict(list)
    for name in names:
        bare = "".join(c for c in key(name) if unicodedata.category(c)[0] not in "PZC")
        groups[bare].append(name)
    return [group for group in groups.values() if len(group) > 1]


def class_order(name: str) -> tuple[bool, int, str]:
    """Sorts numbers by value, and before words."""
    number = name.isdecimal() and len(name) < 20
    return not number, int(name) if number else 0, key(name)
