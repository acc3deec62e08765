"""Noticing a flag that was given twice, of which only the last value would count."""

import collections
from typing import Any

from typer.core import TyperCommand

from dgdn_runtime import InputError
from keras_dgdn.cli import console

# Half of the data would be dropped for these. For any other, the last value may be meant to win.
_DATA = ("labels", "captions", "label_column", "caption_column", "file_column", "group_column")


class Command(TyperCommand):
    """A command that says so."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        values, _, order = self.make_parser(ctx).parse_args(list(args))
        for option, count in collections.Counter(order).items():
            if count < 2 or option.multiple or getattr(option, "is_flag", False):
                continue
            message = f"{option.opts[0]} takes one value, and was given {count} times."
            if option.name in _DATA:
                raise InputError(f"{message} Join the tables or the columns into one.")
            console.say(f"Warning: {message} Only the last counts, {values[option.name or '']}.")
        return super().parse_args(ctx, args)
