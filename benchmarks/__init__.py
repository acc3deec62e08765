"""The scripts behind the figures in the docs.

Run one from the root of a checkout, as in `python -m benchmarks.results.tags --help`.

    results/   Accuracy on real images, for results.md and measurements.md in docs.
    speed/     Time and memory, for speed.md and measurements.md in docs.
    research/  What each part of the model is worth, for docs/research.
    paper/     The paper's tables, and the kept runs behind them.
    zoo/       Training the presets, and writing their cards.
    sets/      Reading each set of images, which no script does for itself.
    common/    The flags, timers and models that several folders use.
"""
