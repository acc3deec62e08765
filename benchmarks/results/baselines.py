"""What a user would try in place of keras-dgdn. Each function scores the held-out images."""

from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from sklearn.semi_supervised import LabelSpreading

from benchmarks.sets.real import RealSet

_RESNET, _MEAN, _DEVIATION = "resnet18.a1_in1k", (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_TUNING_SIDE, _TUNING_STEPS, _TUNING_BATCH = 112, 100, 16
_PATCHCORE_SIDE, _CANDIDATES, _CORESET = 224, 60_000, 3000


def linear_probe(features: np.ndarray, y: np.ndarray, scored: np.ndarray) -> np.ndarray:
    """Logistic regression on the labeled rows, with scikit-learn's defaults."""
    return LogisticRegression(max_iter=1000).fit(features[y >= 0], y[y >= 0]).predict_proba(scored)


def spread_probe(features: np.ndarray, y: np.ndarray, scored: np.ndarray) -> np.ndarray:
    """The same, after scikit-learn's label spreading has labeled every row that it reaches."""
    unit = normalize(features - features.mean(axis=0))
    spreading = LabelSpreading("knn", n_neighbors=10, alpha=0.8, max_iter=200).fit(unit, y)
    reached = spreading.label_distributions_.sum(axis=1) > 0
    wider = np.where((y < 0) & reached, spreading.transduction_, y)
    return linear_probe(features, wider, scored)


def _tensor(images: np.ndarray, side: int) -> Any:
    import torch

    x = torch.from_numpy(images).permute(0, 3, 1, 2).float() / 255
    x = torch.nn.functional.interpolate(x, (side, side), mode="bilinear", antialias=True)
    return (x - torch.tensor(_MEAN)[:, None, None]) / torch.tensor(_DEVIATION)[:, None, None]


def _batches(images: np.ndarray) -> list[np.ndarray]:
    return np.array_split(images, -(-len(images) // 32))


def tuned_resnet(data: RealSet, y: np.ndarray, seed: int) -> np.ndarray:
    """An ImageNet ResNet-18. Its head is solved first, and then all its weights are tuned."""
    import timm
    import torch

    torch.manual_seed(seed)
    x, labels, random = data.x[y >= 0], y[y >= 0], np.random.default_rng(seed)
    # Batch normalization keeps ImageNet's statistics, which a few images would only spoil.
    network = timm.create_model(_RESNET, pretrained=True, num_classes=0).eval()

    def features(images: np.ndarray) -> Any:
        with torch.no_grad():
            return torch.cat([network(_tensor(each, _TUNING_SIDE)) for each in _batches(images)])

    solved = LogisticRegression(max_iter=1000).fit(features(x).numpy(), labels)
    kernel, bias = solved.coef_, solved.intercept_
    if len(kernel) == 1:
        kernel, bias = np.vstack([-kernel, kernel]) / 2, np.append(-bias, bias) / 2
    head = torch.nn.Linear(*kernel.T.shape)
    head.load_state_dict({"weight": torch.tensor(kernel), "bias": torch.tensor(bias)})
    optimizer = torch.optim.AdamW([*network.parameters(), *head.parameters()])
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 1e-4, _TUNING_STEPS)
    for _ in range(_TUNING_STEPS):
        rows, (top, left) = random.choice(len(x), _TUNING_BATCH), random.integers(0, 17, 2)
        batch = _tensor(x[rows], _TUNING_SIDE + 16)
        batch = batch[..., top : top + _TUNING_SIDE, left : left + _TUNING_SIDE]
        batch = batch.flip(3) if data.name != "mnist" and random.random() < 0.5 else batch
        truth = torch.from_numpy(labels[rows]).long()
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(head(network(batch)), truth).backward()
        optimizer.step()
        schedule.step()
    with torch.no_grad():
        return head(features(data.x_scored)).softmax(dim=1).numpy()


def patchcore(good: np.ndarray, scored: np.ndarray, seed: int) -> np.ndarray:
    """PatchCore (Roth et al., 2022) on a ResNet-18: the largest distance to a good patch."""
    import timm
    import torch

    torch.manual_seed(seed)
    network = timm.create_model(_RESNET, pretrained=True, features_only=True, out_indices=(2, 3))
    functions = torch.nn.functional

    def patches(images: np.ndarray) -> Any:
        maps = network.eval()(_tensor(images, _PATCHCORE_SIDE))
        fine, coarse = (functions.avg_pool2d(each, 3, 1, 1) for each in maps)
        both = torch.cat([fine, functions.interpolate(coarse, fine.shape[2:], mode="bilinear")], 1)
        return both.flatten(2).transpose(1, 2)

    with torch.no_grad():
        parts = (patches(each).flatten(0, 1) for each in _batches(good))
        each = _CANDIDATES // len(_batches(good))
        bank = torch.cat([part[torch.randperm(len(part))[:each]] for part in parts])
        # The coreset grows by the candidate that is farthest from it, in a random projection.
        points, chosen = bank @ torch.randn(bank.shape[1], 64), [0]
        squares, distances = points.square().sum(1), torch.full((len(bank),), torch.inf)
        for _ in range(_CORESET - 1):
            last = chosen[-1]
            distances = distances.minimum(squares + squares[last] - 2 * points @ points[last])
            chosen.append(int(distances.argmax()))
        far = (torch.cdist(patches(x), bank[chosen]).amin(2).amax(1) for x in _batches(scored))
        return torch.cat(list(far)).numpy()
