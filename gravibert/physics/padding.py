"""Finds the zero padding in windows that a short signal does not fill."""

import torch
from torch import Tensor


def unpadded_lengths(strain: Tensor) -> Tensor:
    """The number of samples in each window before the zeros that it ends in.

    Args:
        strain: Windows with shape `(windows, samples)`.

    >>> unpadded_lengths(torch.tensor([[1.0, 0, 2, 0], [1, 1, 1, 1]]))
    tensor([3, 4])
    """
    counting = torch.arange(1, strain.shape[1] + 1, device=strain.device, dtype=strain.dtype)
    return strain.sign().abs_().mul_(counting).amax(dim=1).long()
