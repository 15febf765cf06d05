"""Gaussian mixtures: FLEX's proposals, whether fitted by EM or laid out as a KDE."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax

from gravibert.flex.weights import capped, effective_size, resample

_MOST_KERNELS = 256
_EM_STEPS = 12
_CHUNK = 2**16


@dataclass(frozen=True)
class Mixture:
    """Weights `(k,)`, which need not sum to one, means `(k, d)` and covariances `(k, d, d)`."""

    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    @classmethod
    def standard(cls, dimension: int) -> "Mixture":
        """The standard normal, which is the prior in latent coordinates."""
        return cls(np.ones(1), np.zeros((1, dimension)), np.eye(dimension)[None])

    @classmethod
    def blend(cls, *parts: tuple[float, "Mixture"]) -> "Mixture":
        """Mixtures side by side, each with this share of the mass."""
        return cls(
            np.concatenate([share * part.shares for share, part in parts]),
            np.concatenate([part.means for _, part in parts]),
            np.concatenate([part.covariances for _, part in parts]),
        )

    @property
    def shares(self) -> np.ndarray:
        return self.weights / self.weights.sum()

    def widened(self, factor: float, flatten: float = 1.0) -> "Mixture":
        """Every component wider by `factor`; `flatten` below 1 favours the light ones."""
        return Mixture(self.weights**flatten, self.means, self.covariances * factor**2)

    def sample(self, size: int, rng: np.random.Generator) -> np.ndarray:
        counts = rng.multinomial(size, self.shares)
        parts = [
            mean + rng.standard_normal((count, len(mean))) @ root.T
            for count, mean, root in zip(counts, self.means, self._roots, strict=True)
        ]
        return np.concatenate(parts)[rng.permutation(size)]

    def log_density(self, points: np.ndarray) -> np.ndarray:
        chunks = np.array_split(points, 1 + len(points) * len(self.weights) // (4 * _CHUNK))
        return np.concatenate([_log_total(self.log_terms(chunk)) for chunk in chunks])

    def log_terms(self, points: np.ndarray) -> np.ndarray:
        """The log of each component's part of the density, `(k, points)`."""
        log_volumes = np.log(np.sqrt(2 * np.pi) * np.diagonal(self._roots, axis1=1, axis2=2)).sum(axis=1)
        return (np.log(self.shares) - log_volumes)[:, None] - self.squared_distances(points) / 2

    def squared_distances(self, points: np.ndarray) -> np.ndarray:
        """Mahalanobis distances `(k, points)`, as one product with the points' monomials."""
        centre, coefficients = self._quadratic
        padded = np.vstack([(points - centre).T, np.ones(len(points))])
        first, second = np.triu_indices(len(padded))
        return coefficients @ (padded[first] * padded[second])

    @cached_property
    def _roots(self) -> np.ndarray:
        return np.linalg.cholesky(self.covariances)

    @cached_property
    def _quadratic(self) -> tuple[np.ndarray, np.ndarray]:
        centre, inverse = self.shares @ self.means, np.linalg.inv(self._roots)
        affine = np.concatenate([inverse, -inverse @ (self.means - centre)[..., None]], axis=2)
        size = affine.shape[2]
        forms = affine.mT @ affine * (2 - np.eye(size))
        return centre, forms[:, *np.triu_indices(size)]


def fit_kde(points: np.ndarray, log_weights: np.ndarray, rng: np.random.Generator) -> Mixture:
    """A weighted Gaussian KDE with Scott's bandwidth, on a resampling of the points."""
    points, weights = _thinned(points, log_weights, _MOST_KERNELS, rng)
    bandwidth = np.sum(weights**2) ** (2 / (points.shape[1] + 4))
    return Mixture(weights, points, np.tile(bandwidth * covariance(points, weights), (len(points), 1, 1)))


def fit_mixture(points: np.ndarray, log_weights: np.ndarray, rng: np.random.Generator) -> Mixture:
    """Weighted expectation-maximisation, with as many components as the weights can support."""
    dimension = points.shape[1]
    points, weights = _thinned(points, log_weights, 1500 * max(dimension, 4), rng)
    size = int(np.clip(effective_size(np.log(weights)) / (6 * dimension), 1, np.clip(6 * dimension, 24, 60)))
    membership = _seed_clusters(points, weights, size, rng)
    for _ in range(_EM_STEPS):
        mixture = _maximise(points, membership * weights)
        terms = mixture.log_terms(points)
        membership = np.exp(np.maximum(terms - _log_total(terms), -60))
    return mixture


def select(
    mixture: Mixture, points: np.ndarray, log_weights: np.ndarray, rng: np.random.Generator
) -> Mixture:
    """The components of a large mixture that account for these points, weighted by how much they do."""
    points, weights = _thinned(points, log_weights, 2000, rng)
    terms = mixture.log_terms(points)
    rows, counts = np.unique(
        resample(np.log(softmax(terms, axis=0) @ weights + 1e-300), _MOST_KERNELS, rng), return_counts=True
    )
    return Mixture(counts.astype(float), mixture.means[rows], mixture.covariances[rows])


def covariance(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A weighted covariance that is always positive definite."""
    offsets = points - weights @ points / weights.sum()
    matrix = (offsets.T * weights) @ offsets / weights.sum()
    return matrix + np.diag(1e-8 * np.diag(matrix) + 1e-14)


def _thinned(
    points: np.ndarray, log_weights: np.ndarray, size: int, rng: np.random.Generator
) -> Sequence[np.ndarray]:
    chosen = resample(capped(log_weights, 2 * points.shape[1] + 2), size, rng)
    rows, counts = np.unique(chosen, return_counts=True)
    return points[rows], counts / size


def _seed_clusters(
    points: np.ndarray, weights: np.ndarray, size: int, rng: np.random.Generator
) -> np.ndarray:
    """k-means++, which gives a distant group a component of its own however light it is."""
    scaled = points / np.sqrt(np.diag(covariance(points, weights)))
    distances, nearest = [], np.ones(len(points))
    for _ in range(size):
        centre = scaled[rng.choice(len(points), p=softmax(np.log(weights * nearest**2 + 1e-300)))]
        distances.append(np.sum((scaled - centre) ** 2, axis=1))
        nearest = np.min(distances, axis=0)
    return np.argmin(distances, axis=0) == np.arange(size)[:, None]


def _maximise(points: np.ndarray, membership: np.ndarray) -> Mixture:
    """A component with few points keeps its size, but leans on the common shape and is widened."""
    dimension = points.shape[1]
    counts = membership.sum(axis=1) ** 2 / (np.sum(membership**2, axis=1) + 1e-300)
    kept = counts >= min(dimension + 1, counts.max())
    membership, counts = membership[kept], counts[kept, None, None]
    weights = membership.sum(axis=1)
    own = np.array([covariance(points, row) for row in membership])
    common = np.tensordot(weights, own, 1)
    sizes = np.einsum("ij,kij->k", np.linalg.inv(common), own)[:, None, None] / dimension
    return Mixture(weights, membership @ points / weights[:, None], own + dimension / counts * sizes * common)


def _log_total(terms: np.ndarray) -> np.ndarray:
    """`logsumexp` over components, four times faster than SciPy's."""
    peak = terms.max(axis=0)
    return peak + np.log(np.exp(np.maximum(terms - peak, -60).astype(np.float32)).sum(axis=0))
