"""The learned log-likelihood: a small residual network that stands alone once trained."""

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

_CHUNK = 4096


class ResNet(nn.Module):
    """Fully connected, with GELU. Four blocks of 64 make the published network of about 15k parameters."""

    def __init__(self, inputs: int, width: int, blocks: int) -> None:
        super().__init__()
        self.stem = nn.Linear(inputs, width)
        self.blocks = nn.ModuleList(nn.Linear(width, width) for _ in range(blocks))
        self.head = nn.Linear(width, 1)

    def forward(self, features: Tensor) -> Tensor:
        hidden = self.stem(features)
        for block in self.blocks:
            hidden = hidden + nn.functional.gelu(block(hidden))
        return self.head(hidden)[:, 0]


@dataclass(frozen=True)
class InputFeatures:
    """The network's inputs: standardised parameters, and angles as sine and cosine.

    With a `guide`, it adds the same in units of the posterior's own width, and a rough log-density
    of the posterior. The network then sees narrow ridges and narrow modes at their natural scale.
    """

    periods: np.ndarray  # zero where there is none
    centre: np.ndarray
    scale: np.ndarray
    whitening: np.ndarray | None = None  # an affine map; its last row is the offset
    guide: Mixture | None = None

    @classmethod
    def fit(
        cls, values: np.ndarray, periods: np.ndarray, log_weights: np.ndarray | None, rng: np.random.Generator
    ) -> "InputFeatures":
        """Guided if posterior weights are given."""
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
    """How the network's output stands for `ln L`: linear above `floor`, and compressed below it."""

    floor: float
    unit: float
    ceiling: float

    def encode(self, log_likelihood: np.ndarray) -> np.ndarray:
        height = (log_likelihood - self.floor) / self.unit
        return np.where(height > 0, height, np.arcsinh(height))

    def decode(self, output: np.ndarray) -> np.ndarray:
        height = np.where(output > 0, output, np.sinh(np.clip(output, -30, 0)))
        return np.minimum(self.floor + self.unit * height, self.ceiling)


@dataclass
class Surrogate:
    """Call it with values `(points, names)` for `ln L`. It is accurate only near its posterior."""

    names: Sequence[str]
    encoder: InputFeatures
    network: ResNet
    levels: Levels

    def __call__(self, values: np.ndarray) -> np.ndarray:
        features = torch.from_numpy(self.encoder(np.atleast_2d(values))).float()
        with torch.inference_mode():
            output = torch.cat([self.network(chunk) for chunk in features.split(_CHUNK)])
        return self.levels.decode(output.double().numpy())

    def save(self, path: str | Path, settings: dict[str, Any] | None = None) -> None:
        """`settings` say how it was made."""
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
        """Nothing in the file is executed."""
        header, arrays = storage.load(Path(path), "surrogate")
        weights, encoder, guide = (
            {name.removeprefix(prefix): value for name, value in arrays.items() if name.startswith(prefix)}
            for prefix in ("network.", "encoder.", "guide.")
        )
        network = ResNet(*header["network"])
        network.load_state_dict({name: torch.from_numpy(value) for name, value in weights.items()})
        restored = InputFeatures(**encoder, guide=Mixture(**guide) if guide else None)
        return cls(header["names"], restored, network, Levels(**header["levels"]))
