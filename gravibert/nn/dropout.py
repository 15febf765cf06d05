"""Dropout that draws its CPU masks four to a random word."""

import torch
from torch import Tensor, nn


class Dropout(nn.Dropout):
    """`nn.Dropout` that is quicker on a CPU, where drawing masks is most of the work of an MC-dropout pass.

    Each random 64-bit word gives four 16-bit draws, so `p` is rounded to a multiple of 1/65536. Other
    devices use torch's own dropout.

    Args:
        p: The probability that a value is set to zero.
    """

    def forward(self, x: Tensor) -> Tensor:
        """In training mode, set each value to zero with probability p and divide the rest by 1 - p.

        Args:
            x: A tensor of any shape.
        """
        if x.device.type != "cpu" or not self.training or self.p == 0:
            return super().forward(x)
        words = torch.empty(x.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None)
        draws = words.view(torch.int16)[: x.numel()].view(x.shape)
        keep = draws.ge_(round(self.p * 2**16) - 2**15).to(x.dtype)
        return (x * keep).mul_(1 / (1 - self.p))
