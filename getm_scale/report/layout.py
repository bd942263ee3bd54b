"""A 2-D map of embeddings, in time linear in their number.

Exact t-SNE arranges a few hundred k-means centres. Each point then takes its place among its nearest centres, and
crowded points are eased apart. The clusters play no part, so groups that an embedding merges stay merged.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

LANDMARKS = 280
FITTED_POINTS = 10_000
PERPLEXITY = 14
TSNE_STEPS, EXAGGERATED_STEPS = 160, 40
NEAREST = 6
GRID, EASING_STEPS = 96, 12
CHUNK_ROWS = 1 << 14


def map_positions(points: np.ndarray) -> np.ndarray:
    """(n, 2) positions within the unit square. The same points always get the same positions."""
    generator = torch.Generator().manual_seed(0)
    vectors = torch.tensor(points, dtype=torch.float32)
    vectors -= vectors.mean(0)
    landmarks = _landmarks(vectors[torch.randperm(len(vectors), generator=generator)[:FITTED_POINTS]])
    places = _unit_square(_tsne(landmarks))
    positions = torch.cat([_place(chunk, landmarks, places) for chunk in vectors.split(CHUNK_ROWS)])
    positions += torch.randn(positions.shape, generator=generator) * (0.6 / GRID)  # parts points that coincide
    return _unit_square(_ease(_unit_square(positions))).numpy()


def principal_plane(points: np.ndarray) -> np.ndarray:
    """(width, 2): the first two principal axes. One that the points lack is zero."""
    centred = points - points.mean(0)
    axes = np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :2]
    return np.pad(axes, [(0, 0), (0, 2 - axes.shape[1])])


def _squared_distances(first: Tensor, second: Tensor) -> Tensor:
    products = torch.addmm(second.square().sum(1), first, second.T, alpha=-2)
    return products.add_(first.square().sum(1, keepdim=True)).clamp_(min=0)


def _landmarks(shuffled: Tensor) -> Tensor:
    centres = shuffled[:LANDMARKS]
    for _ in range(2):
        nearest = torch.from_numpy(_squared_distances(shuffled, centres).numpy().argmin(1))
        sizes = nearest.bincount(minlength=len(centres))
        centres = (torch.zeros_like(centres).index_add_(0, nearest, shuffled) / sizes[:, None])[sizes > 0]
    return centres


def _affinities(points: Tensor) -> Tensor:
    """t-SNE's symmetric P, with each row's bandwidth found by bisection on its logarithm."""
    distances = _squared_distances(points, points)
    distances /= distances.mean().clamp(min=1e-20)
    distances, neighbours = distances.fill_diagonal_(torch.inf).topk(
        min(3 * PERPLEXITY, len(points) - 1), largest=False
    )
    wanted = np.log(distances.shape[1] / 3)
    log_precision = torch.full((len(points), 1), 3.0)
    for step in range(10):
        rows = (-distances * log_precision.exp()).softmax(1)
        too_wide = torch.special.entr(rows).sum(1, keepdim=True) > wanted
        log_precision += torch.where(too_wide, 5.0, -5.0) / 2**step
    joint = torch.zeros(len(points), len(points)).scatter_(1, neighbours, rows.clamp_(min=1e-12))
    return (joint + joint.T) / (2 * len(points))


def _tsne(points: Tensor) -> Tensor:
    start = points.numpy() @ principal_plane(points.numpy())
    if len(points) < 10:
        return torch.from_numpy(start)
    # numpy, because torch's overhead for each call is a large share of work this small.
    attraction, places = _affinities(points).numpy(), start * np.float32(1e-2 / max(start.std(), 1e-20))
    velocity, ones = np.zeros_like(places), np.ones((len(places), 1), np.float32)
    for step in range(TSNE_STEPS):
        exaggeration = 4 if step < EXAGGERATED_STEPS else 1
        norms = np.square(places).sum(1, keepdims=True)
        kernel = 1 / (np.hstack([places, norms + 1, ones]) @ np.hstack([-2 * places, ones, norms]).T)
        np.fill_diagonal(kernel, 0)
        forces = (attraction - kernel * (1 / (exaggeration * kernel.sum()))) * kernel
        sums = forces @ np.hstack([places, ones])
        velocity = 0.85 * velocity - len(places) * (sums[:, 2:] * places - sums[:, :2])
        places = places + velocity
    return torch.from_numpy(places)


def _place(vectors: Tensor, landmarks: Tensor, places: Tensor) -> Tensor:
    """A weighted mean of the nearest landmarks' places, which discounts those that the map put far from the nearest."""
    distances, nearest = _squared_distances(vectors, landmarks).topk(min(NEAREST, len(landmarks)), largest=False)
    distances -= distances[:, :1].clone()
    weights = (-1.5 * distances / distances.mean(1, keepdim=True).clamp(min=1e-20)).exp()
    around = places[nearest]
    weights /= 1 + (around - around[:, :1]).square().sum(2) / 0.08**2
    return (weights[:, :, None] * around).sum(1) / weights.sum(1, keepdim=True)


def _ease(positions: Tensor) -> Tensor:
    """Let points flow down the gradient of their own blurred density, where that is crowded."""
    cells = torch.arange(GRID)
    blur = (-((cells[:, None] - cells) / 1.5).square().clamp(max=50) / 2).softmax(1)
    positions = (0.05 + 0.9 * positions) * GRID
    for _ in range(EASING_STEPS):
        cell = positions.long().clamp_(0, GRID - 1)
        counts = (cell[:, 0] * GRID + cell[:, 1]).bincount(minlength=GRID**2).view(GRID, GRID)
        density = blur @ (counts * (GRID**2 / len(positions))) @ blur.T  # 1 would fill the square evenly
        slopes = torch.stack(torch.gradient((density + 3).log()))
        at = (positions * (2 / GRID) - 1).flip(1)[None, None]  # grid_sample wants (column, row) in [−1, 1]
        positions -= 1.5 * torch.nn.functional.grid_sample(slopes[None], at, align_corners=False)[0, :, 0].T
    return positions


def _unit_square(positions: Tensor) -> Tensor:
    low, high = positions.aminmax(dim=0)
    return (positions - low) / (high - low).clamp(min=1e-20)
