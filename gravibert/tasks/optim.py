"""Optimisers and the learning-rate schedule."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import nn

from gravibert.nn.hardware import uses_bf16
from gravibert.settings import Optim


def lr_factor(progress: float, warmup: float) -> float:
    """A linear warm-up, then a cosine to zero, as progress goes from 0 to 1.

    >>> [round(lr_factor(p, warmup=0.1), 3) for p in (0.05, 0.1, 0.55, 1.0)]
    [0.5, 1.0, 0.5, 0.0]
    """
    if progress < warmup:
        return progress / warmup
    return (1 + math.cos(math.pi * min((progress - warmup) / (1 - warmup), 1))) / 2


def resolved(optim: Optim, device: torch.device) -> Optim:
    """`auto` is Muon where the hardware has bfloat16, which Muon computes in, and else AdamW."""
    return replace(optim, name="muon" if uses_bf16(device) else "adamw") if optim.name == "auto" else optim


def make_optimizer(network: nn.Module, optim: Optim) -> torch.optim.Optimizer:
    """AdamW; or, if `optim.name` is `muon`, Muon for the linear layers of 32 outputs or more."""
    hidden = [m.weight for m in network.modules() if isinstance(m, nn.Linear) and m.out_features >= 32]
    if optim.name == "muon" and hidden:
        return MuonAdamW(network, hidden, optim)
    return torch.optim.AdamW(network.parameters(), optim.lr, weight_decay=optim.weight_decay)


class MuonAdamW(torch.optim.Optimizer):
    """torch's Muon for the hidden linear layers and its AdamW for the rest, as one optimiser."""

    def __init__(self, network: nn.Module, hidden: list[torch.Tensor], optim: Optim) -> None:
        rest = [p for p in network.parameters() if not any(p is weight for weight in hidden)]
        self.parts = (
            torch.optim.Muon(hidden, optim.lr, optim.weight_decay, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW(rest, optim.lr, weight_decay=optim.weight_decay),
        )
        super().__init__([part.param_groups[0] for part in self.parts], {})

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        for part, group in zip(self.parts, self.param_groups, strict=True):
            part.param_groups, part.state = [group], self.state  # loading a checkpoint replaces both
            part.step()
        return loss
