"""Arithmetic on importance weights, which are given as logarithms and need not be normalised."""

import numpy as np
from scipy.special import softmax


def effective_size(log_weights: np.ndarray) -> float:
    """The effective sample size `sum(w)^2 / sum(w^2)`, or zero if every weight is zero.

    >>> effective_size(np.array([0.0, 0.0, -np.inf]))
    2.0
    """
    return float(1 / np.sum(softmax(log_weights) ** 2)) if np.isfinite(log_weights).any() else 0.0


def resample(log_weights: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Draw indices by systematic resampling, and return them in random order.

    Each index appears `size` times its normalised weight, rounded up or down.

    Args:
        log_weights: The logarithms of the weights.
        size: The number of indices to draw.
        rng: The source of random numbers.
    """
    totals = np.cumsum(softmax(log_weights))
    return rng.permutation(np.searchsorted(totals, (rng.random() + np.arange(size)) / size * totals[-1]))


def capped(log_weights: np.ndarray, rank: int) -> np.ndarray:
    """Lower the largest weights to the value of the `rank`-th largest.

    A fit to the capped weights then rests on at least `rank` points, if that many have any weight.
    """
    rank = min(rank, int(np.isfinite(log_weights).sum()))
    return np.minimum(log_weights, np.partition(log_weights, -rank)[-rank])
