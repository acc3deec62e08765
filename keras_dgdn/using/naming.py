"""Names for new files, of which many may ask for the same one."""

from collections.abc import Iterator
from pathlib import Path


class Namer:
    """Gives each name once, whatever its case: first `a.png`, then `a (2).png`, and so on."""

    def __init__(self) -> None:
        self._last: dict[str, int] = {}

    def free(self, stem: Path | str, suffix: str = "") -> Iterator[Path]:
        """Give the names that are left, each of which counts as taken once it is given."""
        wanted = f"{stem}{suffix}".casefold()
        while True:
            number = self._last[wanted] = self._last.get(wanted, 0) + 1
            name = f"{stem}{f' ({number})' * (number > 1)}{suffix}"
            if number == 1 or name.casefold() not in self._last:
                self._last.setdefault(name.casefold(), 1)
                yield Path(name)
