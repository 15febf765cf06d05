"""The Inception feature extractor (section 3.2 of the paper).

Signals are laid out as images one pixel high, channels last: the layout of the fast convolution kernels.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gravibert.errors import require
from gravibert.nn.frontends.base import FrontEnd
from gravibert.physics import noise
from gravibert.settings import Inception, Protocol

STRAIN_SCALE = 1e21  # brings raw strain to order 1


def convolution(inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> nn.Conv2d:
    """A convolution along time, without a bias, padded by half its kernel and with He's initial weights.

    Args:
        inputs: The number of input channels.
        outputs: The number of output channels.
        kernel: Its length in samples.
        stride: The step between its outputs, in samples.
    """
    layer = nn.Conv2d(inputs, outputs, (1, kernel), (1, stride), (0, kernel // 2), bias=False)
    nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    return layer


def running_max(x: Tensor) -> Tensor:
    """The largest of each sample and its two neighbours: max pooling with kernel 3 and stride 1.

    torch's pooling also finds the index of each maximum. Only gradients need that, so prediction avoids it.

    Args:
        x: `(n, channels, 1, length)`. The result has the same shape.
    """
    if x.requires_grad or torch.compiler.is_compiling():
        return F.max_pool2d(x, (1, 3), stride=1, padding=(0, 1))
    pooled = x.clone()
    pooled[..., 1:].clamp_(min=x[..., :-1])
    pooled[..., :-1].clamp_(min=x[..., 1:])
    return pooled


class InceptionModule(nn.Module):
    """The module of Figure 3: a bottleneck feeds convolutions of several lengths, beside a pooled path.

    Args:
        inputs: The number of input channels.
        branch: The number of channels that each path puts out.
        settings: Gives the width of the `bottleneck`, the lengths of the `kernels`.
    """

    def __init__(self, inputs: int, branch: int, settings: Inception) -> None:
        super().__init__()
        self.bottleneck = convolution(inputs, settings.bottleneck)
        self.branches = nn.ModuleList(convolution(settings.bottleneck, branch, k) for k in settings.kernels)
        self.pooled = convolution(inputs, branch)
        self.norm = nn.BatchNorm2d(branch * (len(settings.kernels) + 1))

    def forward(self, x: Tensor) -> Tensor:
        """All paths joined and normalised, as `(n, branch * (kernels + 1), 1, length)`.

        Args:
            x: `(n, inputs, 1, length)`.
        """
        narrow = self.bottleneck(x).relu_()
        paths = [branch(narrow)[..., -x.shape[-1] :] for branch in self.branches]  # even kernels add a sample
        paths.append(self.pooled(running_max(x)))
        return self.norm(torch.cat(paths, dim=1))


class Block(nn.Module):
    """The block of Figure 2: Inception modules under one residual connection, and pooling by two.

    Args:
        inputs: The number of input channels.
        branch: The number of channels that each path puts out.
        settings: Gives the width of the `bottleneck`, the lengths of the `kernels` and `modules_per_block`.
    """

    def __init__(self, inputs: int, branch: int, settings: Inception) -> None:
        super().__init__()
        self.outputs = branch * (len(settings.kernels) + 1)
        widths = [inputs] + [self.outputs] * (settings.modules_per_block - 1)
        self.stack = nn.Sequential(*(InceptionModule(width, branch, settings) for width in widths))
        self.shortcut = nn.Identity() if inputs == self.outputs else convolution(inputs, self.outputs)

    def forward(self, x: Tensor) -> Tensor:
        """maxpool(ReLU(modules(x) + shortcut(x))), as `(n, outputs, 1, length / 2)`.

        Args:
            x: `(n, inputs, 1, length)`.
        """
        return F.max_pool2d(self.stack(x) + self.shortcut(x), (1, 2)).relu_()  # ReLU commutes with max


class InceptionExtractor(FrontEnd):
    """The paper's front end F: a convolution, called the stem, and then Inception blocks.

    It reads the raw strain times `STRAIN_SCALE` or, with `whiten_below`, whitened and resampled strain.

    Args:
        settings: The sizes of the stem and the blocks.
        protocol: The window that the strain comes in.
    """

    def __init__(self, settings: Inception, protocol: Protocol) -> None:
        super().__init__(protocol, settings.whiten_below)
        self.channels = settings.stem_channels
        self.stem = nn.Sequential(
            convolution(1, self.channels, settings.stem_kernel, settings.stem_stride),
            nn.BatchNorm2d(self.channels),
            nn.ReLU(inplace=True),
        )
        self.blocks = nn.Sequential()
        for branch in settings.branch_channels:
            self.blocks.append(block := Block(self.channels, branch, settings))
            self.channels = block.outputs
        self.norm = nn.BatchNorm2d(self.channels)
        length = 2 * (len(self.whitening) - 1) if len(self.whitening) else protocol.samples
        self.tokens, rest = divmod(length, settings.stem_stride * 2 ** len(self.blocks))
        require(
            self.tokens and not rest and protocol.samples % self.tokens == 0,
            f"model.inception's strides and whiten_below do not divide {protocol.samples} samples evenly",
        )

    def forward(self, strain: Tensor, lengths: Tensor) -> Tensor:
        """The features F(x) of eq. 13, as `(n, tokens, channels)`.

        Args:
            strain: The physical strain x, `(n, samples)`.
            lengths: Not used; the encoder masks the padding.
        """
        x = (
            noise.white_series(noise.whiten(strain, self.whitening))
            if len(self.whitening)
            else strain * STRAIN_SCALE
        )
        x = self.stem(x[:, None, None, :]).contiguous(memory_format=torch.channels_last)
        return self.norm(self.blocks(x))[:, :, 0, : self.tokens].mT

    def pool(self, mask: Tensor) -> Tensor:
        """Mark each token that holds a marked sample (Figure 5), as `(n, tokens)`.

        Args:
            mask: The marked samples, `(n, samples)`.
        """
        return mask.unflatten(1, (self.tokens, -1)).any(dim=-1)
