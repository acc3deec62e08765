"""The peer: a plain PyTorch FixMatch (Sohn et al., 2020) for grey images.

USB (semilearn 0.3.2) moves every batch to CUDA, so it cannot be the peer on a CPU. This follows the
FixMatch paper: shifts as the weak view, RandAugment and cutout as the strong one, seven unlabeled
images per labeled one, a threshold of 0.95, SGD with Nesterov momentum, and an averaged model.
"""

import copy
import math
import random
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageEnhance, ImageOps
from torch import nn
from torch.nn import functional

# The paper's 64 and 0.999 suit a million steps. These get further in a few minutes.
LABELED, AVERAGE_DECAY = 16, 0.99
UNLABELED = 7 * LABELED


def _affine(image: Image.Image, *matrix: float) -> Image.Image:
    return image.transform(image.size, Image.Transform.AFFINE, matrix)


# Each takes a magnitude from 0 to 1. RandAugment's colour step does nothing to grey images.
OPERATIONS: list[Callable[[Image.Image, float], Image.Image]] = [
    lambda im, m: im,
    lambda im, m: im,
    lambda im, m: ImageOps.autocontrast(im),
    lambda im, m: ImageOps.equalize(im),
    lambda im, m: ImageEnhance.Brightness(im).enhance(0.05 + 0.9 * m),
    lambda im, m: ImageEnhance.Contrast(im).enhance(0.05 + 0.9 * m),
    lambda im, m: ImageEnhance.Sharpness(im).enhance(0.05 + 0.9 * m),
    lambda im, m: ImageOps.posterize(im, 4 + int(4 * m)),
    lambda im, m: ImageOps.solarize(im, int(256 * m)),
    lambda im, m: im.rotate(60 * m - 30),
    lambda im, m: _affine(im, 1, 0.6 * m - 0.3, 0, 0, 1, 0),
    lambda im, m: _affine(im, 1, 0, 0, 0.6 * m - 0.3, 1, 0),
    lambda im, m: _affine(im, 1, 0, (0.6 * m - 0.3) * im.width, 0, 1, 0),
    lambda im, m: _affine(im, 1, 0, 0, 0, 1, (0.6 * m - 0.3) * im.height),
]


def weak(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Shift each image by up to an eighth of its side."""
    reach = images.shape[1] // 8
    padded = np.pad(images, ((0, 0), (reach, reach), (reach, reach)), "reflect")
    windows = np.lib.stride_tricks.sliding_window_view(padded, images.shape[1:], (1, 2))
    return windows[np.arange(len(images)), *rng.integers(0, 2 * reach + 1, (2, len(images)))]


def strong(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The weak view, two random operations, and a grey square."""
    views, side = weak(images, rng), images.shape[1]
    for view in views:
        image = Image.fromarray(view)
        for operation in random.choices(OPERATIONS, k=2):
            image = operation(image, random.random())
        view[:] = np.asarray(image)
        row, column, reach = (
            random.randrange(side),
            random.randrange(side),
            random.randint(0, side // 4),
        )
        view[max(row - reach, 0) : row + reach, max(column - reach, 0) : column + reach] = 127
    return views


def network(stages: Sequence[Any], code_size: int, classes: int) -> nn.Module:
    """The DGDN's encoder and head, with max pooling."""
    layers: list[nn.Module] = []
    for stage in stages:
        filters = stage.map_shape[2]
        layers.append(
            nn.Conv2d(
                stage.input_shape[2], filters, stage.kernel, padding=stage.padding, bias=False
            )
        )
        layers += [nn.MaxPool2d(stage.pool, ceil_mode=True)] * (stage.pool > 1)
        layers += [nn.BatchNorm2d(filters), nn.ReLU()]
    top = math.prod(stages[-1].output_shape)
    model = nn.Sequential(
        *layers, nn.Flatten(), nn.Linear(top, code_size), nn.Linear(code_size, classes)
    )
    return model.to(memory_format=torch.channels_last)


def _tensor(images: np.ndarray) -> Any:
    return (torch.from_numpy(images)[:, None] / 255 - 0.5).contiguous(
        memory_format=torch.channels_last
    )


def train(
    problem: Any,
    stages: Sequence[Any],
    code_size: int,
    learning_rate: float,
    steps: int,
    seed: int,
) -> Iterator[tuple[float, float]]:
    """Every 50 steps: the CPU seconds of training so far, and the error."""
    torch.set_num_threads(1)
    random.seed(seed)
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    x, y = problem.x[..., 0], torch.from_numpy(problem.y).long()
    labeled = np.flatnonzero(problem.y >= 0)
    model = network(stages, code_size, int(y.max()) + 1)
    average = copy.deepcopy(model).eval().requires_grad_(False)
    groups = [
        {"params": [p for p in model.parameters() if p.ndim > 1], "weight_decay": 5e-4},
        {"params": [p for p in model.parameters() if p.ndim == 1]},
    ]
    optimizer = torch.optim.SGD(groups, learning_rate, momentum=0.9, nesterov=True)
    states = list(zip(average.state_dict().values(), model.state_dict().values(), strict=True))
    spent = 0.0
    for first in range(0, steps, 50):
        started = time.process_time()
        for group in optimizer.param_groups:
            group["lr"] = learning_rate * math.cos(7 * math.pi / 16 * first / steps)
        for step in range(first, first + 50):
            rows, others = rng.choice(labeled, LABELED), x[rng.integers(0, len(x), UNLABELED)]
            batch = np.concatenate([weak(x[rows], rng), weak(others, rng), strong(others, rng)])
            known, clean, distorted = model(_tensor(batch)).split([LABELED, UNLABELED, UNLABELED])
            sure, guess = clean.detach().softmax(dim=1).max(dim=1)
            consistency = functional.cross_entropy(distorted, guess, reduction="none") * (
                sure >= 0.95
            )
            optimizer.zero_grad()
            (functional.cross_entropy(known, y[rows]) + consistency.mean()).backward()
            optimizer.step()
            for kept, now in states:
                if kept.is_floating_point():
                    kept.lerp_(now, max(1 - AVERAGE_DECAY, 9 / (10 + step)))
        spent += time.process_time() - started
        scored = _tensor(problem.x_scored[..., 0]).split(250)
        guesses = torch.cat([average(batch).argmax(dim=1) for batch in scored]).numpy()
        yield spent, float((guesses != problem.y_scored).mean())
