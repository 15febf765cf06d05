"""The backbone under a head that predicts its own tokens where the strain was hidden (eq. 12-17)."""

import torch
from torch import Tensor, nn

from gravibert.nn.backbone import Backbone
from gravibert.settings import Model, Protocol


class LatentPredictor(nn.Module):
    def __init__(self, model: Model, protocol: Protocol) -> None:
        super().__init__()
        self.backbone = Backbone(model, protocol)
        self.backbone.encoder.cls.requires_grad_(False)  # only regression uses it
        self.head = nn.Linear(model.width, model.width)

    def loss_mask(self, hidden: Tensor, lengths: Tensor) -> Tensor:
        """Eq. 16: the tokens that hold a sample which is hidden and is not padding."""
        unpadded = torch.arange(hidden.shape[1], device=hidden.device) < lengths[:, None]
        return self.backbone.extractor.pool(hidden & unpadded)

    def forward(self, strain: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """The predicted and the target tokens under the loss mask, each `(tokens, width)`.

        No gradient flows through the target, or a constant would minimise the loss.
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
    """Eq. 17: the squared distance between tokens, averaged over them; 0 if none was hidden."""
    return (predicted - target).square().sum() / max(len(target), 1)
