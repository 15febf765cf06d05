"""The part of GraviBERT that pretraining hands on: front end, projection and encoder."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from gravibert.errors import require
from gravibert.nn.dropout import Dropout
from gravibert.nn.encoder import Encoder
from gravibert.nn.frontends.base import FrontEnd
from gravibert.nn.frontends.coincident import CoincidentFilters
from gravibert.nn.frontends.inception import InceptionExtractor
from gravibert.nn.frontends.matched import MatchedFilters
from gravibert.physics.padding import unpadded_lengths
from gravibert.settings import Model, Protocol
from gravibert.settings.components import construct


def front_end(model: Model, protocol: Protocol) -> FrontEnd:
    """The front end that the model's settings describe, for windows of this protocol."""
    if model.front_end:
        return construct("model.front_end", model.front_end, FrontEnd, protocol)
    if model.matched is not None:
        filters = CoincidentFilters if protocol.name == "lvk" else MatchedFilters
        return filters(model.matched, protocol, model.width)
    assert model.inception is not None
    return InceptionExtractor(model.inception, protocol)


def hidden_layers(model: Model) -> tuple[nn.Sequential, int]:
    """The layers between the backbone's summary and a head's output, and the width that they end in."""
    widths, layers = [model.width, *model.head_widths], nn.Sequential()
    for inputs, outputs in pairwise(widths):
        layers.extend([nn.Linear(inputs, outputs), nn.GELU(), Dropout(model.dropout)])
    return layers, widths[-1]


class Backbone(nn.Module):
    """Turns strain `(n, samples)` into one vector `(n, model.width)` for each window.

    Args:
        model: The front end and the transformer's sizes.
        protocol: The length and sample rate of a window, and whether it is padded.
    """

    def __init__(self, model: Model, protocol: Protocol) -> None:
        super().__init__()
        self.padded, self.samples = protocol.padded, protocol.samples
        self.extractor = front_end(model, protocol)
        require(
            hasattr(self.extractor, "tokens") and hasattr(self.extractor, "channels"),
            f"{type(self.extractor).__name__} must set tokens and channels, the shape of its output",
        )
        self.projection = nn.Linear(self.extractor.channels, model.width)
        self.encoder = Encoder(model, self.extractor.tokens)

    def lengths(self, strain: Tensor) -> Tensor:
        """How many samples of each window are not padding."""
        if self.padded:
            return unpadded_lengths(strain)
        return torch.full((len(strain),), self.samples, device=strain.device)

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
