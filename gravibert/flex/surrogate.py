"""The learned log-likelihood: a small residual network that can be saved and used on its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from gravibert.flex import storage
from gravibert.flex.mixture import Mixture, covariance, fit_mixture
from gravibert.flex.weights import resample

# The number of points that pass through the network at once.
_CHUNK = 4096


class ResNet(nn.Module):
    """A fully connected residual network with GELU activations and one output.

    Four blocks of width 64 give about the size of the published network, which has some 15,000 parameters.

    Args:
        inputs: The number of input features.
        width: The number of units in each hidden layer.
        blocks: The number of residual blocks, each of one layer.
    """

    def __init__(self, inputs: int, width: int, blocks: int) -> None:
        super().__init__()
        self.stem = nn.Linear(inputs, width)
        self.blocks = nn.ModuleList(nn.Linear(width, width) for _ in range(blocks))
        self.head = nn.Linear(width, 1)

    def forward(self, features: Tensor) -> Tensor:
        """Map features with shape `(points, inputs)` to one number for each point."""
        hidden = self.stem(features)
        for block in self.blocks:
            hidden = hidden + nn.functional.gelu(block(hidden))
        return self.head(hidden)[:, 0]


@dataclass(frozen=True)
class InputFeatures:
    """Turns parameter values into the network's inputs.

    Each parameter is standardised, except that a periodic one becomes a sine and a cosine. A guided surrogate
    also receives those features whitened by the posterior's covariance, and a rough log-density of the
    posterior. It then sees narrow ridges and narrow modes at their natural scale.

    Attributes:
        periods: The period of each parameter, or zero if it has none.
        centre: The mean of each parameter over the training points.
        scale: Its standard deviation over them.
        whitening: The affine map that whitens the features, with the offset as its last row. It is `None`
            unless the surrogate is guided.
        guide: A mixture that approximates the posterior of the standardised parameters. It too is `None`
            unless the surrogate is guided.
    """

    periods: np.ndarray
    centre: np.ndarray
    scale: np.ndarray
    whitening: np.ndarray | None = None
    guide: Mixture | None = None

    @classmethod
    def fit(
        cls, values: np.ndarray, periods: np.ndarray, log_weights: np.ndarray | None, rng: np.random.Generator
    ) -> "InputFeatures":
        """Fit the features to the training points.

        Args:
            values: The parameter values, with shape `(points, parameters)`.
            periods: The period of each parameter, or zero if it has none.
            log_weights: The logarithms of the points' posterior weights, or `None` for features without a
                guide.
            rng: The source of random numbers.
        """
        plain = cls(periods, values.mean(axis=0), values.std(axis=0))
        if log_weights is None:
            return plain
        features = plain(values[resample(log_weights, 2000, rng)])
        spread = covariance(features, np.ones(len(features))) + 1e-8 * np.eye(features.shape[1])
        matrix = np.linalg.inv(np.linalg.cholesky(spread)).T
        guide = fit_mixture(plain._standardised(values), log_weights, rng).widened(1.3)
        return cls(
            periods, plain.centre, plain.scale, np.vstack([matrix, -features.mean(axis=0) @ matrix]), guide
        )

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """The network's inputs for parameter values, with one row for each point."""
        periodic, standardised = self.periods > 0, self._standardised(values)
        angles = 2 * np.pi * values[:, periodic] / self.periods[periodic]
        features = np.hstack([standardised[:, ~periodic], np.sin(angles), np.cos(angles)])
        if self.guide is None or self.whitening is None:
            return features
        whitened = features @ self.whitening[:-1] + self.whitening[-1]
        height = self.guide.log_density(standardised) - self.guide.shares @ self.guide.log_density(
            self.guide.means
        )
        return np.column_stack([features, 2 * np.arcsinh(whitened / 2), np.arcsinh(height / 4)])

    def _standardised(self, values: np.ndarray) -> np.ndarray:
        return (values - self.centre) / self.scale


@dataclass
class Levels:
    """The map between `ln L` and the network's output.

    With `x = (ln L - floor) / unit`, the output is `x` above the floor and `arcsinh(x)` below it. The very
    low values far from the posterior are thus compressed, and do not dominate the fit.

    Attributes:
        floor: The `ln L` at which the output is zero.
        unit: The change in `ln L` for one unit of output, above the floor.
        ceiling: The highest `ln L` that `decode` gives, which limits any spurious peak.
    """

    floor: float
    unit: float
    ceiling: float

    def encode(self, log_likelihood: np.ndarray) -> np.ndarray:
        """The outputs that the network should give for these values of `ln L`."""
        height = (log_likelihood - self.floor) / self.unit
        return np.where(height > 0, height, np.arcsinh(height))

    def decode(self, output: np.ndarray) -> np.ndarray:
        """The values of `ln L` that these outputs stand for, cut off at the ceiling."""
        height = np.where(output > 0, output, np.sinh(np.clip(output, -30, 0)))
        return np.minimum(self.floor + self.unit * height, self.ceiling)


@dataclass
class Surrogate:
    """A learned log-likelihood. It is accurate only near the posterior that it was trained for.

    Attributes:
        names: The names of the parameters, in the order of the columns that it takes.
        encoder: The map from parameter values to the network's inputs.
        network: The trained network.
        levels: The map from the network's output to `ln L`.
    """

    names: Sequence[str]
    encoder: InputFeatures
    network: ResNet
    levels: Levels

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """The learned `ln L` at parameter values that have the shape `(points, len(names))`."""
        features = torch.from_numpy(self.encoder(np.atleast_2d(values))).float()
        with torch.inference_mode():
            output = torch.cat([self.network(chunk) for chunk in features.split(_CHUNK)])
        return self.levels.decode(output.double().numpy())

    def save(self, path: str | Path, settings: dict[str, Any] | None = None) -> None:
        """Write the surrogate to a file that `load` reads.

        Args:
            path: The file, which by convention ends in `.npz`.
            settings: A record of how the surrogate was made, which is kept in the file's header.
        """
        stem, encoder = self.network.stem, self.encoder
        header = {
            "settings": settings,
            "names": list(self.names),
            "levels": vars(self.levels),
            "network": [stem.in_features, stem.out_features, len(self.network.blocks)],
        }
        arrays = {f"network.{name}": tensor.numpy() for name, tensor in self.network.state_dict().items()}
        arrays |= {
            f"encoder.{name}": value for name, value in vars(encoder).items() if isinstance(value, np.ndarray)
        }
        if encoder.guide is not None:
            arrays |= {f"guide.{name}": getattr(encoder.guide, name) for name in Mixture.__dataclass_fields__}
        storage.save(Path(path), "surrogate", header, arrays)

    @classmethod
    def load(cls, path: str | Path) -> "Surrogate":
        """Read a surrogate from a file that `save` wrote. Nothing in the file is executed."""
        header, arrays = storage.load(Path(path), "surrogate")
        weights, encoder, guide = (
            {name.removeprefix(prefix): value for name, value in arrays.items() if name.startswith(prefix)}
            for prefix in ("network.", "encoder.", "guide.")
        )
        network = ResNet(*header["network"])
        network.load_state_dict({name: torch.from_numpy(value) for name, value in weights.items()})
        restored = InputFeatures(**encoder, guide=Mixture(**guide) if guide else None)
        return cls(header["names"], restored, network, Levels(**header["levels"]))
