"""What every front end is to the rest of the network."""

import torch
from torch import Tensor, nn

from gravibert.settings import Protocol


class FrontEnd(nn.Module):
    """Turns physical strain `(n, samples)` and its unpadded lengths into `(n, tokens, channels)`."""

    tokens: int
    channels: int
    whitening: Tensor

    def __init__(self, protocol: Protocol, lowpass: float | None) -> None:
        """A front end that whitens holds the filter up to `lowpass`, so that it travels in the checkpoint."""
        super().__init__()
        bins = 0 if lowpass is None else min(round(lowpass * protocol.duration), protocol.samples // 2) + 1
        self.register_buffer("whitening", torch.ones(bins))

    def set_whitening(self, whitening: Tensor) -> None:
        self.whitening.copy_(whitening[: len(self.whitening)])

    def fit(self, clean: Tensor, lengths: Tensor, sources: Tensor) -> None:
        """Take what is needed from noise-free training signals, before training from scratch."""

    def hide(self, strain: Tensor, hidden: Tensor) -> Tensor:
        """The input without the samples that are marked in `hidden`, `(n, samples)`."""
        return strain * ~hidden

    def pool(self, mask: Tensor) -> Tensor:
        """Marks each token that holds a marked sample: `(n, samples)` to `(n, tokens)`."""
        raise NotImplementedError
