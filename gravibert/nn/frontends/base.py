"""What every front end is to the rest of the network."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gravibert.settings import Protocol


class FrontEnd(nn.Module):
    """Turns physical strain `(n, samples)` and its unpadded lengths into `(n, tokens, channels)`.

    A subclass sets `tokens` and `channels`, and defines `forward(strain, lengths)`.

    Args:
        protocol: The length and sample rate of a window.
        lowpass: In Hz. A front end that whitens gets the training data's filter up to this frequency, as the
            buffer `whitening`, which travels in the checkpoint. With `None` the buffer is empty.
    """

    tokens: int
    channels: int
    whitening: Tensor

    def __init__(self, protocol: Protocol, lowpass: float | None = None) -> None:
        super().__init__()
        bins = 0 if lowpass is None else min(round(lowpass * protocol.duration), protocol.samples // 2) + 1
        self.register_buffer("whitening", torch.ones(bins))

    def set_whitening(self, whitening: Tensor) -> None:
        """Keep the training data's whitening filter, up to the front end's lowpass."""
        self.whitening.copy_(whitening[: len(self.whitening)])

    def fit(self, clean: Tensor, lengths: Tensor, sources: Tensor) -> None:
        """Take what is needed from noise-free training signals, before training from scratch."""

    def hide(self, strain: Tensor, hidden: Tensor) -> Tensor:
        """The input without the samples that are marked in `hidden`, `(n, samples)`."""
        return strain * ~hidden

    def pool(self, mask: Tensor) -> Tensor:
        """Marks each token that holds a marked sample: `(n, samples)` to `(n, tokens)`.

        By default, the tokens are taken to cover the window evenly and in order.
        """
        return F.adaptive_max_pool1d(mask[:, None].float(), self.tokens)[:, 0].bool()
