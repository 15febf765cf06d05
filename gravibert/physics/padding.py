"""Windows that a short signal does not fill."""

import torch
from torch import Tensor


def unpadded_lengths(strain: Tensor) -> Tensor:
    """Padding is the zeros that a window ends in.

    >>> unpadded_lengths(torch.tensor([[1.0, 0, 2, 0], [1, 1, 1, 1]]))
    tensor([3, 4])
    """
    counting = torch.arange(1, strain.shape[1] + 1, device=strain.device, dtype=strain.dtype)
    return strain.sign().abs_().mul_(counting).amax(dim=1).long()
