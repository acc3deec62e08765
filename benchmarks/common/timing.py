"""Timing things side by side, and printing their ratio with its spread."""

import multiprocessing
import os
import platform
import re
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any


def hardware() -> str:
    """The processor, and how many of its cores this process may use."""
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    name = re.search(r"model name\s*: (.*)", text)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    vectors = ", AVX-512" * ("avx512f" in text)
    plural = "s" * (cores != 1)
    return f"{name[1] if name else platform.processor()}{vectors}, {cores} core{plural}"


def alone(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function in a fresh process, whose threads and peak memory are then its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def in_turn(
    functions: Sequence[Callable[[], object]], rounds: int, calls: int
) -> list[list[float]]:
    """Each function's median seconds per call in each round. Taking turns shares out any drift."""
    times: list[list[float]] = [[] for _ in functions]
    for _ in range(rounds + 1):
        for function, record in zip(functions, times, strict=True):
            each = []
            for _ in range(calls):
                started = time.perf_counter()
                function()
                each.append(time.perf_counter() - started)
            record.append(statistics.median(each))
    return [record[1:] for record in times]  # The first round warms up.


def show(name: str, above: Sequence[float], below: Sequence[float], unit: str = "ms") -> None:
    """Print the median of the rounds' ratios, their range, and both sides' medians."""
    ratios = [a / b for a, b in zip(above, below, strict=True)]
    scale = 1000 if unit == "ms" else 1
    sides = " / ".join(f"{scale * statistics.median(side):.4g}" for side in (above, below))
    spread = f"{min(ratios):.3g} to {max(ratios):.3g}"
    print(f"{name}: {statistics.median(ratios):.3g} ({spread}); {sides} {unit}", flush=True)
