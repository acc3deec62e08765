"""Commands that a user can paste into their own shell."""

import os
import re
import shlex
from collections.abc import Iterable
from typing import Literal

import psutil

Shell = Literal["posix", "cmd", "powershell"]
_SHELLS: dict[str, Shell] = {"cmd": "cmd", "powershell": "powershell", "pwsh": "powershell"}
_SHELLS |= dict.fromkeys(["bash", "zsh", "sh", "fish"], "posix")


def users_shell() -> Shell:
    """The kind of shell from which this program was started."""
    if os.name != "nt":
        return "posix"
    parents = (each.name().lower().removesuffix(".exe") for each in psutil.Process().parents())
    return next((_SHELLS[name] for name in parents if name in _SHELLS), "powershell")


def _for_windows(word: str, shell: Shell) -> str:
    """Where it can, this uses double quotes, which both of Windows's shells understand."""
    if re.fullmatch(r"[\w\\/:.=-]+", word) and not re.match(r"\d\w*[^\W\d]|-[^-]", word):
        return word
    if shell == "powershell" and re.search(r'[$`"“”„]|\\$', word):
        return "'" + re.sub(r"['‘’‚‛]", r"\g<0>\g<0>", word) + "'"
    # A backslash before a quote is doubled, and cmd expands %NAME% even inside quotes.
    pieces = (re.sub(r'(\\+)(?="|$)', r"\1\1", piece) for piece in word.split("%"))
    percent = '"^%"' if shell == "cmd" else "%"
    return '"' + percent.join(piece.replace('"', '""') for piece in pieces) + '"'


def command_line(words: Iterable[str], shell: Shell | None = None) -> str:
    """The words as one line, quoted for this shell, or by default for the user's."""
    shell = shell or users_shell()
    return " ".join(shlex.quote(w) if shell == "posix" else _for_windows(w, shell) for w in words)
