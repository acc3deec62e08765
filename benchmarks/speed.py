"""Every speed ratio on this computer's CPU: the median of several rounds, and their range."""

import argparse
import os
from pathlib import Path

from ratios import hardware

PARTS = ["training", "serving", "peer"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "mnist", type=Path, nargs="?", help="mnist.npz, which the peer's race needs"
    )
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2], help="the race's splits")
    parser.add_argument("--picture", type=Path, default=Path("race.png"), help="the race's plot")
    options = parser.parse_args()
    if "peer" in options.only and not options.mnist:
        parser.error("give mnist.npz, or leave out the peer with --only")
    # Before TensorFlow loads, so that the floor gets oneDNN as keras-dgdn does.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ["CUDA_VISIBLE_DEVICES"] = "-1"
    print(hardware(), flush=True)
    if "training" in options.only:
        import speed_training

        speed_training.measure()
    if "serving" in options.only:
        import speed_serving

        speed_serving.measure()
    if "peer" in options.only:
        import speed_peer

        speed_peer.measure(options.mnist, options.seeds, options.picture)


if __name__ == "__main__":
    main()
