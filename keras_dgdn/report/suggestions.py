"""Which images are most worth labelling: uncertainty herding (Bae et al., 2025)."""

import heapq

import numpy as np

# The kernel's width, as a share of the codes' median distance.
_WIDTH = 0.5


def margins(probabilities: np.ndarray, multi_label: bool) -> np.ndarray:
    """From 0 to 1, by how much each answer leads the next likeliest one."""
    if multi_label:
        return np.abs(2 * probabilities - 1).min(axis=1)
    return np.diff(np.partition(probabilities, -2, axis=1)[:, -2:], axis=1)[:, 0]


def choose(codes: np.ndarray, margins: np.ndarray, labeled: np.ndarray, count: int) -> list[int]:
    """Up to `count` rows of `codes`, the most useful first.

    An image covers those whose codes are near its own. Each pick is the image that adds the most
    cover, above all of unsure images, given the `labeled` codes and the picks before it. So picks
    are typical of what has no label yet, and unlike each other.
    """
    centre = codes.mean(axis=0)
    codes, labeled = (
        (c - centre) / (np.linalg.norm(c - centre, axis=1, keepdims=True) + 1e-9)
        for c in (codes, labeled)
    )
    spread = _WIDTH**2 * np.median(1 - codes[:1000] @ codes[:1000].T) + 1e-6

    def nearness(code: np.ndarray) -> np.ndarray:
        return np.exp((codes @ code - 1) / spread)

    # A sure image counts half as much as a toss-up. With few labels the model is often sure of its
    # mistakes, and weighing by doubt alone picks odd images from a few classes.
    cover, doubt = np.zeros(len(codes), codes.dtype), 2 - margins
    for code in labeled:
        cover = np.maximum(cover, nearness(code))
    # A gain only shrinks as the cover grows, so a stale one is an upper bound.
    gains, picks = [(-np.inf, row) for row in range(len(codes))], list[int]()
    while gains and len(picks) < count:
        _, row = heapq.heappop(gains)
        near = nearness(codes[row])
        gain = (-float(doubt @ np.maximum(near - cover, 0)), row)
        if gains and gain > gains[0]:
            heapq.heappush(gains, gain)
        else:
            picks.append(row)
            cover = np.maximum(cover, near)
    return picks
