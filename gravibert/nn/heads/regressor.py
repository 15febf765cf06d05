"""The backbone under a regression head, with the scaling of its targets."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gravibert.nn.backbone import Backbone, hidden_layers
from gravibert.physics.parameters import LEVELS, PARAMETERS
from gravibert.settings import Model, Protocol


class MinMax(nn.Module):
    """Maps the training range of each parameter, along the last axis, to [0, 1]."""

    low: Tensor
    span: Tensor

    def __init__(self, count: int) -> None:
        super().__init__()
        self.register_buffer("low", torch.zeros(count))
        self.register_buffer("span", torch.ones(count))

    def fit(self, values: Tensor) -> None:
        """Take each column's range from the training values `(n, parameters)`."""
        low, high = values.aminmax(dim=0)
        self.low.copy_(low)
        self.span.copy_(torch.where(high > low, high - low, 1))

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.low) / self.span

    def inverse(self, scaled: Tensor) -> Tensor:
        """Scaled values in the parameters' own units."""
        return scaled * self.span + self.low


class Quantiles(nn.Module):
    """Central intervals at `LEVELS`, as `(n, 1 + 2 levels, parameters)`: median, lowers, uppers."""

    probabilities: Tensor
    stretch: Tensor

    def __init__(self, targets: int) -> None:
        super().__init__()
        levels = torch.tensor(LEVELS) / 100
        probabilities = torch.cat([torch.tensor([0.5]), (1 - levels) / 2, (1 + levels) / 2])
        self.register_buffer("probabilities", probabilities[:, None], persistent=False)
        self.register_buffer("stretch", torch.ones(len(LEVELS), targets))

    def forward(self, raw: Tensor) -> Tensor:
        median = raw[:, :1]
        down, up = (0.1 * F.softplus(2 * raw[:, 1:])).unflatten(1, (2, -1)).cumsum(dim=2).unbind(1)
        return torch.cat([median, median - down, median + up], dim=1)

    def loss(self, quantiles: Tensor, truth: Tensor) -> Tensor:
        """The pinball loss, which the posterior's own quantiles minimise. The median counts for half."""
        error = truth[:, None] - quantiles
        pinball = torch.maximum(self.probabilities * error, (self.probabilities - 1) * error)
        return pinball[:, 0].mean() + pinball[:, 1:].mean()

    def calibrate(self, quantiles: Tensor, truth: Tensor) -> None:
        """Find the factors by which the intervals must be stretched to hold their share of `truth`.

        This is split-conformal calibration, on the validation set.
        """
        reach = (truth[:, None] - quantiles[:, :1]) / (quantiles[:, 1:] - quantiles[:, :1])
        needed = reach.nan_to_num(0).unflatten(1, (2, -1)).amax(dim=1)
        for index, level in enumerate(LEVELS):
            self.stretch[index] = needed[:, index].quantile(level / 100, dim=0, interpolation="higher")

    def calibrated(self, quantiles: Tensor) -> Tensor:
        """The intervals, stretched as `calibrate` found."""
        median = quantiles[:, :1]
        return torch.cat([median, median + self.stretch.repeat(2, 1) * (quantiles[:, 1:] - median)], dim=1)


class Regressor(nn.Module):
    """Physical strain to scaled parameters `(n, outputs, parameters)`; the first output is the estimate.

    Args:
        model: The network's settings. With `quantiles`, the further outputs are the ends of the intervals.
        protocol: The length and sample rate of a window.
        targets: The number of parameters.
    """

    def __init__(self, model: Model, protocol: Protocol, targets: int = len(PARAMETERS)) -> None:
        super().__init__()
        self.backbone = Backbone(model, protocol)
        self.scaler = MinMax(targets)
        self.quantiles = Quantiles(targets) if model.quantiles else None
        self.hidden, width = hidden_layers(model)
        self.output = nn.Linear(width, targets * (1 + 2 * len(LEVELS) * model.quantiles))

    def forward(self, strain: Tensor) -> Tensor:
        return self.head(self.backbone(strain))

    def head(self, summary: Tensor) -> Tensor:
        """The outputs for the backbone's vectors `(n, width)`."""
        hidden = self.hidden(summary)
        with torch.autocast(hidden.device.type, enabled=False):  # bfloat16 would round masses to 0.5
            raw = self.output(hidden.float()).unflatten(1, (-1, len(self.scaler.low)))
        return raw if self.quantiles is None else self.quantiles(raw)

    def loss(self, outputs: Tensor, parameters: Tensor) -> Tensor:
        """The mean squared error (eq. 18) or the pinball loss, against true parameters in their own units."""
        truth = self.scaler(parameters)
        return (
            F.mse_loss(outputs[:, 0], truth)
            if self.quantiles is None
            else self.quantiles.loss(outputs, truth)
        )
