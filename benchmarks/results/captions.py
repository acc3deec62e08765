"""Train a captioner on Flickr8k's official split, and score it.

Usage: python -m benchmarks.results.captions FOLDER [--backbone NAME] [--size 64]

300 development images choose the checkpoint, unless captions are borrowed. Features that are in
the cache are not computed again, so set DGDN_CACHE to a new folder for a whole run's time.
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import keras_dgdn as dgdn
from benchmarks.common import flags
from benchmarks.sets import flickr8k
from keras_dgdn.judging import caption_scores
from keras_dgdn.learners.fitting import fit
from keras_dgdn.progress.display import Display
from keras_dgdn.progress.reports import Reporter
from keras_dgdn.training import borrowing


def train(args: argparse.Namespace) -> dgdn.CaptioningVAE:
    """The model that the arguments describe."""
    whole, held_out = (flickr8k.read(args.folder, split, args.size) for split in ("train", "dev"))
    x, y = flickr8k.with_fewer_captions(whole, args.captioned, args.seed, args.alone)
    model = dgdn.CaptioningVAE(
        x.shape[1:],
        recipe=(dgdn.Recipe.paper if args.paper else dgdn.Recipe)(**args.changes),
        backbone=args.backbone,
        cell=args.cell,
        two_step=args.two_step,
        seed=args.seed,
    )
    with tempfile.TemporaryDirectory() as folder:
        path, keywords = Path(folder, "kept.npz"), dict[str, Any](steps=args.steps)
        count = model.recipe.borrowed if args.backbone else 0
        if not borrowing.applies(sum(map(bool, y)), len(x), count):  # As in `dgdn train`.
            keywords["validation_data"] = held_out[0][:300], held_out[1][:300]
        best = fit(model, x, y, checkpoint=path, reporter=Reporter(Display()), **keywords)
    print(f"Kept step {best.best_step} of {best.history['step'][-1]}; {best.seconds:.0f} s")
    if args.save:
        model.save(args.save)
    return model


def main() -> None:
    parser = flags.parser(__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--backbone")
    parser.add_argument("--size", type=int, default=160)
    parser.add_argument("--captioned", type=int, default=6000, help="keep so many images' captions")
    parser.add_argument("--alone", action="store_true", help="leave out the uncaptioned images")
    parser.add_argument("--two-step", action="store_true")
    parser.add_argument("--cell", default="gru")
    parser.add_argument("--paper", action="store_true", help="start from the paper's recipe")
    parser.add_argument("--steps", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--save", type=Path, help="a .keras file, for speed.caption_export")
    parser.add_argument("--load", type=Path, help="score such a file instead of training")
    parser.add_argument("--meteor", action="store_true", help="add that score, which needs Java")
    parser.add_argument("--beams", type=int, nargs="+", default=[None], help="score each width")
    args = flags.parse(parser)

    started = time.monotonic()
    model = dgdn.load(args.load) if args.load else train(args)
    split = "dev" if args.validation else "test"
    x, references = flickr8k.read(args.folder, split, model.image_shape[0])
    model.modelled.keep(x)  # A backbone's features are then computed once for all the scores.
    perplexity = model.perplexity(x, references)
    for beam in args.beams:
        captions = model.caption(x, beam=beam)
        scored = caption_scores.score(captions, references, meteor=args.meteor)
        text = caption_scores.describe(scored | {"perplexity": perplexity})
        print(
            "Development" if args.validation else "Test", f"beam {beam or model.recipe.beam}:", text
        )
    print(f"{(time.monotonic() - started) / 60:.1f} minutes in all")


if __name__ == "__main__":
    main()
