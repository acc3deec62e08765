"""Showing other people's text, such as a file's name, without letting it steer the terminal."""

import re

# Control characters, the marks that reverse a line, and the bytes of a name that is no text.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    r"""`text` on one line, with each such character written as `\n` or `\x1b`."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)
