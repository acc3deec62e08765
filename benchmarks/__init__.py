"""The scripts behind the figures in the docs.

Run one from the root of a checkout, as in `python -m benchmarks.results.tags --help`.

    results/   Accuracy on real images, for docs/reference/results.md.
    speed/     Time and memory, for docs/reference/speed.md.
    research/  What each part of the model is worth, for docs/research.
    paper/     The paper's tables, and the kept runs behind them.
    zoo/       Training the presets, and writing their cards.
    sets/      Reading each set of images, which no script does for itself.
    common/    The flags, timers and models that several folders use.
"""
