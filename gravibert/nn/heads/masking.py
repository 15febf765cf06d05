"""The spans that pretraining hides."""

import numpy as np
import torch
from torch import Tensor

from gravibert.settings import Masking


def hidden_spans(count: int, samples: int, masking: Masking, rng: np.random.Generator) -> Tensor:
    """Random spans to hide, as `(count, samples)` on the CPU, true where a sample is hidden.

    They follow the two-state Markov chain of eq. 11, started in its steady state. At each sample, a hidden
    span ends with probability 1 / l, and a visible one with probability r / (l (1 - r)). So the lengths of
    both are geometric, and a share r of the samples is hidden.

    Args:
        count: The number of windows.
        samples: The number of samples in a window.
        masking: Gives the `ratio` r and the `mean_length` l.
        rng: The source of the draws.
    """
    means = np.array([masking.mean_length * (1 - masking.ratio) / masking.ratio, masking.mean_length])
    first = rng.random((count, 1)) < masking.ratio
    spans = 2 * (int(samples / means.sum()) + 4)
    ends = np.zeros((count, 1), dtype=np.int64)
    while ends[:, -1].min() < samples:
        lengths = rng.geometric(1 / means[(first + np.arange(spans)) % 2])
        ends = np.hstack([ends, ends[:, -1:] + lengths.cumsum(axis=1)])
    switches = np.zeros((count, samples + 1), dtype=bool)
    np.put_along_axis(switches, ends[:, 1:].clip(max=samples), True, axis=1)
    return torch.from_numpy(np.logical_xor.accumulate(switches[:, :samples], axis=1) ^ first)
