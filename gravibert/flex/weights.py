"""Arithmetic on importance weights."""

import numpy as np
from scipy.special import softmax


def effective_size(log_weights: np.ndarray) -> float:
    """Kish's effective sample size, `sum(w)^2 / sum(w^2)`.

    >>> effective_size(np.array([0.0, 0.0, -np.inf]))
    2.0
    """
    return float(1 / np.sum(softmax(log_weights) ** 2)) if np.isfinite(log_weights).any() else 0.0


def resample(log_weights: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Indices in random order, each as often as its weight says, give or take one."""
    totals = np.cumsum(softmax(log_weights))
    return rng.permutation(np.searchsorted(totals, (rng.random() + np.arange(size)) / size * totals[-1]))


def capped(log_weights: np.ndarray, rank: int) -> np.ndarray:
    """The weights cut off at the `rank`-th largest, so that a fit never rests on fewer points."""
    rank = min(rank, int(np.isfinite(log_weights).sum()))
    return np.minimum(log_weights, np.partition(log_weights, -rank)[-rank])
