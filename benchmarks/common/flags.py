"""The command line that the benchmarks share."""

import argparse
import ast

from benchmarks.common.timing import hardware

BACKBONE = "hf://facebook/dinov2-small"
NPZ = "an .npz file with the keys of mnist.npz"


def parser(description: str | None) -> argparse.ArgumentParser:
    """Make a parser whose help shows a script's docstring as it is written."""
    return argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )


def parse(own: argparse.ArgumentParser) -> argparse.Namespace:
    """Add `--validation` and `--set`, and print the settings. `changes` holds what was set."""
    own.add_argument("--validation", action="store_true", help="leave the test set unread")
    own.add_argument("--set", nargs="*", default=[], metavar="FIELD=VALUE", help="of the recipe")
    args = own.parse_args()
    print(hardware(), vars(args), flush=True)
    args.changes = {k: ast.literal_eval(v) for k, v in (each.split("=") for each in args.set)}
    return args
