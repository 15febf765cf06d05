"""Dropout that draws its CPU masks four to a random word."""

import torch
from torch import Tensor, nn


class Dropout(nn.Dropout):
    """`nn.Dropout`, with `p` rounded to 1/65536. Drawing masks is most of a CPU's work in an MC pass."""

    def forward(self, x: Tensor) -> Tensor:
        if x.device.type != "cpu" or not self.training or self.p == 0:
            return super().forward(x)
        words = torch.empty(x.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None)
        draws = words.view(torch.int16)[: x.numel()].view(x.shape)
        keep = draws.ge_(round(self.p * 2**16) - 2**15).to(x.dtype)
        return (x * keep).mul_(1 / (1 - self.p))
