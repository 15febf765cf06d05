"""The part of GraviBERT that pretraining hands on: front end, projection and encoder."""

import torch
from torch import Tensor, nn

from gravibert.nn.encoder import Encoder
from gravibert.nn.frontend import FrontEnd
from gravibert.nn.inception import InceptionExtractor
from gravibert.nn.matched import MatchedFilters
from gravibert.physics.padding import unpadded_lengths
from gravibert.settings import Model, Protocol


def front_end(model: Model, protocol: Protocol) -> FrontEnd:
    if model.matched is not None:
        return MatchedFilters(model.matched, protocol, model.width)
    assert model.inception is not None
    return InceptionExtractor(model.inception, protocol)


class Backbone(nn.Module):
    def __init__(self, model: Model, protocol: Protocol) -> None:
        super().__init__()
        self.padded = protocol.padded
        self.extractor = front_end(model, protocol)
        self.projection = nn.Linear(self.extractor.channels, model.width)
        self.encoder = Encoder(model, self.extractor.tokens)

    def lengths(self, strain: Tensor) -> Tensor:
        """How many samples of each window are not padding."""
        if self.padded:
            return unpadded_lengths(strain)
        return torch.full((len(strain),), strain.shape[1], device=strain.device)

    def embed(self, strain: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor | None]:
        """The tokens (eq. 15) and, under padding, which hold data (Figure 5). No dropout acts here."""
        tokens = self.projection(self.extractor(strain, lengths))
        if not self.padded:
            return tokens, None
        return tokens, self.extractor.pool(
            torch.arange(strain.shape[1], device=strain.device) < lengths[:, None]
        )

    def forward(self, strain: Tensor) -> Tensor:
        """One vector for each window of physical strain."""
        return self.encoder.summarise(*self.embed(strain, self.lengths(strain)))
