"""Flags that several benchmarks take."""

import argparse
import ast
from typing import Any

from ratios import hardware


def parse(parser: argparse.ArgumentParser) -> argparse.Namespace:
    """Add `--validation` and `--set`, and print the settings. `changes` holds what was set."""
    parser.add_argument("--validation", action="store_true", help="leave the test set unread")
    parser.add_argument("--set", nargs="*", default=[], metavar="FIELD=VALUE", help="of the recipe")
    args = parser.parse_args()
    print(hardware(), vars(args), flush=True)
    changes: dict[str, Any] = {k: ast.literal_eval(v) for k, v in (s.split("=") for s in args.set)}
    args.changes = changes
    return args
