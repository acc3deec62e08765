"""What reading has to tell the user."""

import collections

# A message is kept for this many findings of a kind, and the rest are counted.
_KEPT = 1000


class Findings:
    """Messages by kind, in memory that does not grow with the data."""

    def __init__(self) -> None:
        self.counts: collections.Counter[str] = collections.Counter()
        self.messages: dict[str, list[str]] = collections.defaultdict(list)

    def add(self, kind: str, message: str) -> None:
        """`kind` is a plural, such as "unreadable files"."""
        self.counts[kind] += 1
        if self.counts[kind] <= _KEPT:
            self.messages[kind].append(message)

    def extend(self, other: "Findings") -> None:
        """Add those findings of another that are not here yet."""
        for kind, messages in other.messages.items():
            for message in messages:
                if message not in self.messages[kind]:
                    self.add(kind, message)
            self.counts[kind] += other.counts[kind] - len(messages)

    def lines(self, each: int = _KEPT) -> list[str]:
        """Up to `each` messages of each kind, and how many more there are."""
        lines = []
        for kind, messages in self.messages.items():
            lines += messages[:each]
            if (more := self.counts[kind] - len(messages[:each])) > 0:
                lines.append(f"And {more:,} more {kind}.")
        return lines
