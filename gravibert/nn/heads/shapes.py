"""The backbone under a head that predicts the shape of the signal that is buried in the strain.

A shape is the whitened amplitude in frequency and the envelope in time. Neither has a phase, so both change
smoothly with the source.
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
        """The predicted and the true shape, in its leading components."""
        predicted = self.head(self.backbone(strain)).float()
        with torch.autocast(clean.device.type, enabled=False):
            return predicted, (self._shape(clean) - self.mean) @ self.basis

    def fit(self, clean: Tensor, whitening: Tensor) -> None:
        """Each component is divided by the root of its spread, so that the lesser ones count too."""
        self.whitening.copy_(whitening[: len(self.whitening)])
        shapes = self._shape(clean)
        self.mean.copy_(shapes.mean(dim=0))
        variances, directions = leading_components(shapes.T.cov(), _COMPONENTS)
        spreads = variances.clamp(min=1e-6).sqrt()
        self.basis.copy_(directions / (spreads * spreads.mean()).sqrt())

    def _shape(self, clean: Tensor) -> Tensor:
        white = noise.whiten(clean, self.whitening)
        return torch.cat([white.abs(), torch.fft.ifft(white, norm="ortho").abs()], dim=-1)
