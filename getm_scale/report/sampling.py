"""Choosing which nodes, and which clusters, to show when there are too many."""

from __future__ import annotations

import numpy as np

FLOOR_SHARE = 0.2  # of a sample, divided equally among the groups so that small ones stay visible


def stratified_sample(groups: np.ndarray, size: int) -> np.ndarray:
    """At most ``size`` rows, ascending: an equal floor from every group (−1 is one), and the rest in proportion."""
    if len(groups) <= size:
        return np.arange(len(groups))
    groups = (groups + 1).astype(np.min_scalar_type(groups.max() + 1))  # numpy sorts narrow integers by radix
    sizes = np.bincount(groups)
    floor = np.minimum(sizes, int(FLOOR_SHARE * size / np.count_nonzero(sizes)))
    shares = np.cumsum(sizes - floor) * (size - floor.sum()) // (len(groups) - floor.sum())
    quotas = floor + np.diff(shares, prepend=0)
    members = np.split(np.argsort(groups, kind="stable"), sizes.cumsum()[:-1])
    rng = np.random.default_rng(0)
    return np.sort(
        np.concatenate([rng.choice(rows, n, replace=False) for rows, n in zip(members, quotas, strict=True)])
    )


def largest(sizes: np.ndarray, count: int) -> np.ndarray:
    """The positions of the ``count`` largest sizes, ascending."""
    return np.sort(np.argsort(-sizes, kind="stable")[:count])
