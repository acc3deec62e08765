"""What every reader of an export gives for an image, and how it reads a file safely."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from dgdn_runtime import InputError
from keras_dgdn.data import grids
from keras_dgdn.data.drawn import Drawn
from keras_dgdn.data.findings import Findings

_FAULTS = (ArithmeticError, AttributeError, LookupError, RecursionError, SyntaxError, TypeError)


class Annotated(NamedTuple):
    """One image's annotation. With no tag and no shape, the image shows no object."""

    where: str
    file: str
    tags: Sequence[str] = ()
    shapes: Sequence[Drawn] = ()
    split: str = ""


def name(value: Any) -> str:
    """Give the text of a class's or a file's name, which a tool may have written as a number."""
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    if isinstance(value, bool) or not isinstance(value, str | int) or not str(value).strip():
        raise ValueError(f"a name is {value!r:.40}")
    return str(value).strip().encode(errors="replace").decode()


@contextlib.contextmanager
def understanding(what: str, where: object) -> Iterator[None]:
    """Turn whatever a damaged export makes a reader raise into an error that names the place."""
    try:
        yield
    except InputError:
        raise
    except (*_FAULTS, ValueError) as error:
        cause = f"the entry {error} is missing" if isinstance(error, KeyError) else error
        raise InputError(f"Expected {what} in {where}. Found a fault: {cause!s:.200}.") from None


class Texts(NamedTuple):
    """Reads an export's files as text, with any code page that the user has named."""

    encoding: str | None
    notes: Findings

    def __call__(self, path: Path) -> str:
        grids.check_file(path)
        return grids.text_of(path, self.encoding, self.notes)

    def lines(self, path: Path) -> list[str]:
        """Give the lines that are not blank, without the spaces at their ends."""
        return list(filter(None, map(str.strip, self(path).splitlines())))


def parsed(text: str, path: Path) -> Any:
    """Give a JSON file's content, or an XML file's root. XML may define no entities."""
    from defusedxml import ElementTree

    is_xml = path.suffix.lower() == ".xml"
    with understanding("XML" if is_xml else "JSON", path):
        return ElementTree.fromstring(text.strip()) if is_xml else json.loads(text)
