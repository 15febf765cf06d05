"""Finds the unbroken stretches of a series in which a condition holds."""

import numpy as np


def stretches_of(condition: np.ndarray) -> np.ndarray:
    """The start and stop index of each unbroken run of true values, with shape `(runs, 2)`.

    >>> stretches_of(np.array([True, True, False, True])).tolist()
    [[0, 2], [3, 4]]
    """
    return np.flatnonzero(np.diff(condition, prepend=False, append=False)).reshape(-1, 2)
