"""The backbone under a head that predicts the shape of the signal that is buried in the strain.

A shape is the signal's whitened amplitude spectrum together with its envelope in time. Neither has a phase,
so both change smoothly with the source's parameters.
"""

import torch
from torch import Tensor, nn

from gravibert.nn.backbone import Backbone
from gravibert.nn.components import leading_components
from gravibert.physics import noise
from gravibert.settings import Model, Protocol

_COMPONENTS = 16  # principal components that describe a shape
_LOWPASS = 256  # Hz: the highest frequency of a shape


class ShapePredictor(nn.Module):
    """The backbone, and a head that predicts the leading principal components of the signal's shape.

    With w the whitened spectrum below 256 Hz, the shape is |w| followed by |ifft(w)|.

    Args:
        model: The settings of the backbone.
        protocol: The window that the strain comes in.
    """

    whitening: Tensor
    mean: Tensor
    basis: Tensor

    def __init__(self, model: Model, protocol: Protocol) -> None:
        super().__init__()
        self.backbone = Backbone(model, protocol)
        self.head = nn.Sequential(
            nn.Linear(model.width, 2 * model.width), nn.GELU(), nn.Linear(2 * model.width, _COMPONENTS)
        )
        bins = min(round(_LOWPASS * protocol.duration), protocol.samples // 2)
        self.register_buffer("whitening", torch.zeros(bins))
        self.register_buffer("mean", torch.zeros(2 * bins))
        self.register_buffer("basis", torch.zeros(2 * bins, _COMPONENTS))

    def forward(self, strain: Tensor, clean: Tensor) -> tuple[Tensor, Tensor]:
        """The predicted and the true components of the shape, each `(n, components)`.

        Args:
            strain: The signals in noise, `(n, samples)` in physical units.
            clean: The same signals without noise, `(n, samples)`.
        """
        predicted = self.head(self.backbone(strain)).float()
        with torch.autocast(clean.device.type, enabled=False):
            return predicted, (self._shape(clean) - self.mean) @ self.basis

    def fit(self, clean: Tensor, whitening: Tensor) -> None:
        """Find the principal components of the shapes of training signals.

        A component with standard deviation s is divided by sqrt(s mean(s)), so that the small ones count.

        Args:
            clean: Training signals without noise, `(n, samples)` in physical units.
            whitening: The detector's whitening filter, `(samples / 2 + 1,)`.
        """
        self.whitening.copy_(whitening[: len(self.whitening)])
        shapes = self._shape(clean)
        self.mean.copy_(shapes.mean(dim=0))
        variances, directions = leading_components(shapes.T.cov(), _COMPONENTS)
        spreads = variances.clamp(min=1e-6).sqrt()
        self.basis.copy_(directions / (spreads * spreads.mean()).sqrt())

    def _shape(self, clean: Tensor) -> Tensor:
        white = noise.whiten(clean, self.whitening)
        return torch.cat([white.abs(), torch.fft.ifft(white, norm="ortho").abs()], dim=-1)
