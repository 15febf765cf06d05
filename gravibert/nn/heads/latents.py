"""The backbone under a head that predicts its own tokens where the strain was hidden (eq. 12-17)."""

import torch
from torch import Tensor, nn

from gravibert.nn.backbone import Backbone
from gravibert.settings import Model, Protocol


class LatentPredictor(nn.Module):
    """The paper's pretraining network: the backbone, and a linear head that restores hidden tokens.

    Args:
        model: The settings of the backbone.
        protocol: The window that the strain comes in.
    """

    def __init__(self, model: Model, protocol: Protocol) -> None:
        super().__init__()
        self.backbone = Backbone(model, protocol)
        self.backbone.encoder.cls.requires_grad_(False)  # only regression uses it
        self.head = nn.Linear(model.width, model.width)

    def loss_mask(self, hidden: Tensor, lengths: Tensor) -> Tensor:
        """The tokens that are scored, as `(n, tokens)`: downsample(hidden and not padding) of eq. 16.

        Args:
            hidden: `(n, samples)`, true where a sample is hidden.
            lengths: `(n,)`, the number of samples in each window that are not padding.
        """
        unpadded = torch.arange(hidden.shape[1], device=hidden.device) < lengths[:, None]
        return self.backbone.extractor.pool(hidden & unpadded)

    def forward(self, strain: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """The predicted and the target tokens under the loss mask, each `(scored tokens, width)`.

        The prediction is head(T(projection(F(x m)) + positions)), where the mask m is 0 at hidden samples
        (eq. 12 to 14). The target is projection(F(x)) (eq. 15). No gradient flows through the target, or a
        constant would minimise the loss.

        Args:
            strain: The physical strain x, `(n, samples)`; under `protocol=lvk`, the front end's windows.
            hidden: `(n, samples)`, true where a sample is hidden.
        """
        lengths = self.backbone.lengths(strain)
        encoded = self.backbone.encoder(
            *self.backbone.embed(self.backbone.extractor.hide(strain, hidden), lengths)
        )
        with torch.no_grad():
            target, _ = self.backbone.embed(strain, lengths)
        scored = self.loss_mask(hidden, lengths)
        return self.head(encoded[scored]).float(), target[scored].float()


def latent_loss(predicted: Tensor, target: Tensor) -> Tensor:
    """The mean over the tokens of |predicted - target|^2 (eq. 17), or 0 if there are no tokens.

    Args:
        predicted: `(tokens, width)`.
        target: `(tokens, width)`.
    """
    return (predicted - target).square().sum() / max(len(target), 1)
