"""`python -m dgdn_runtime serve MODEL`, for a computer that has only this package."""

import argparse
import sys

from dgdn_runtime import DeviceError, InputError, hosting, load
from dgdn_runtime.terminal import printable


def main() -> None:
    """Run the command. Bad input ends it with a message and status 1."""
    parser = argparse.ArgumentParser(prog="python -m dgdn_runtime")
    serve = parser.add_subparsers(required=True).add_parser("serve", help="Answer over HTTP.")
    serve.add_argument("model", metavar="MODEL", help="An .onnx file or a preset.")
    serve.add_argument("--port", type=int, default=hosting.USUAL_PORT, help="0 takes any free one.")
    serve.add_argument("--host", default=hosting.THIS_MACHINE, help="Where to listen.")
    serve.add_argument(
        "--max-pixels", type=int, default=hosting.USUAL_PIXELS, help="Refuse a larger image."
    )
    serve.add_argument("--device", default="cpu", help="Where the model runs: cpu or cuda.")
    given = vars(parser.parse_args())
    try:
        hosting.serve(load(given.pop("model"), given.pop("device")), **given)
    except (InputError, DeviceError) as error:
        sys.exit(printable(f"Error: {error}"))


if __name__ == "__main__":
    main()
