"""Gaussian mixtures, which are FLEX's proposals, and the ways to fit them to weighted points."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import softmax

from gravibert.flex.weights import capped, effective_size, resample

# The most components that a kernel density estimate, or a selection from a mixture, may have.
_MOST_KERNELS = 256
# The number of iterations of expectation-maximisation.
_EM_STEPS = 12
# A density is evaluated for about four times this many pairs of a point and a component at once.
_CHUNK = 2**16


@dataclass(frozen=True)
class Mixture:
    """A mixture of `k` Gaussians in `d` dimensions.

    Attributes:
        weights: The weights of the components, with shape `(k,)`. They need not sum to one.
        means: Their means, with shape `(k, d)`.
        covariances: Their covariance matrices, with shape `(k, d, d)`.
    """

    weights: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    @classmethod
    def standard(cls, dimension: int) -> "Mixture":
        """The standard normal, which is the prior in latent coordinates."""
        return cls(np.ones(1), np.zeros((1, dimension)), np.eye(dimension)[None])

    @classmethod
    def blend(cls, *parts: tuple[float, "Mixture"]) -> "Mixture":
        """Combine mixtures into one that has all their components.

        Args:
            *parts: Pairs of a relative weight and a mixture.
        """
        return cls(
            np.concatenate([share * part.shares for share, part in parts]),
            np.concatenate([part.means for _, part in parts]),
            np.concatenate([part.covariances for _, part in parts]),
        )

    @property
    def shares(self) -> np.ndarray:
        """The weights, normalised so that they sum to one."""
        return self.weights / self.weights.sum()

    def widened(self, factor: float, flatten: float = 1.0) -> "Mixture":
        """A copy with wider components.

        Args:
            factor: The factor on every standard deviation.
            flatten: The power to which the weights are raised. A value below 1 favours the light components.
        """
        return Mixture(self.weights**flatten, self.means, self.covariances * factor**2)

    def sample(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """Draw `size` independent points in random order, with shape `(size, d)`."""
        counts = rng.multinomial(size, self.shares)
        parts = [
            mean + rng.standard_normal((count, len(mean))) @ root.T
            for count, mean, root in zip(counts, self.means, self._roots, strict=True)
        ]
        return np.concatenate(parts)[rng.permutation(size)]

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """The logarithm of the normalised density at points that have the shape `(points, d)`."""
        chunks = np.array_split(points, 1 + len(points) * len(self.weights) // (4 * _CHUNK))
        return np.concatenate([_log_total(self.log_terms(chunk)) for chunk in chunks])

    def log_terms(self, points: np.ndarray) -> np.ndarray:
        """The logarithm of each component's contribution to the density, with shape `(k, points)`."""
        log_volumes = np.log(np.sqrt(2 * np.pi) * np.diagonal(self._roots, axis1=1, axis2=2)).sum(axis=1)
        return (np.log(self.shares) - log_volumes)[:, None] - self.squared_distances(points) / 2

    def squared_distances(self, points: np.ndarray) -> np.ndarray:
        """The squared Mahalanobis distance of each point from each component, with shape `(k, points)`.

        A distance is a quadratic polynomial in the coordinates, so one matrix product gives them all.
        """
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
    """Make a Gaussian kernel density estimate, with at most 256 kernels, from weighted points.

    Each kernel's covariance is that of the points times `n^(-2 / (d + 4))`, which is Scott's rule for the
    effective number `n` of kernels.

    Args:
        points: The points, with shape `(points, d)`. The kernels lie on a resampling of them.
        log_weights: The logarithms of their weights, which need not be normalised.
        rng: The source of random numbers.
    """
    points, weights = _thinned(points, log_weights, _MOST_KERNELS, rng)
    bandwidth = np.sum(weights**2) ** (2 / (points.shape[1] + 4))
    return Mixture(weights, points, np.tile(bandwidth * covariance(points, weights), (len(points), 1, 1)))


def fit_mixture(points: np.ndarray, log_weights: np.ndarray, rng: np.random.Generator) -> Mixture:
    """Fit a mixture to weighted points by expectation-maximisation.

    It has at most one component for every `6 d` effective samples, and never more than 60.

    Args:
        points: The points, with shape `(points, d)`.
        log_weights: The logarithms of their weights, which need not be normalised.
        rng: The source of random numbers.
    """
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
    """Reduce a large mixture to at most 256 components that account for some weighted points.

    Each component is weighted by the share of the points that it is responsible for.

    Args:
        mixture: The mixture to choose from.
        points: The points, with shape `(points, d)`.
        log_weights: The logarithms of their weights, which need not be normalised.
        rng: The source of random numbers.
    """
    points, weights = _thinned(points, log_weights, 2000, rng)
    terms = mixture.log_terms(points)
    rows, counts = np.unique(
        resample(np.log(softmax(terms, axis=0) @ weights + 1e-300), _MOST_KERNELS, rng), return_counts=True
    )
    return Mixture(counts.astype(float), mixture.means[rows], mixture.covariances[rows])


def covariance(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted covariance matrix, with its diagonal raised slightly to keep it positive definite.

    Args:
        points: The points, with shape `(points, d)`.
        weights: Their weights, and not the logarithms. They need not be normalised.
    """
    offsets = points - weights @ points / weights.sum()
    matrix = (offsets.T * weights) @ offsets / weights.sum()
    return matrix + np.diag(1e-8 * np.diag(matrix) + 1e-14)


def _thinned(
    points: np.ndarray, log_weights: np.ndarray, size: int, rng: np.random.Generator
) -> Sequence[np.ndarray]:
    """Resample the points `size` times, and return the distinct ones with their normalised weights."""
    chosen = resample(capped(log_weights, 2 * points.shape[1] + 2), size, rng)
    rows, counts = np.unique(chosen, return_counts=True)
    return points[rows], counts / size


def _seed_clusters(
    points: np.ndarray, weights: np.ndarray, size: int, rng: np.random.Generator
) -> np.ndarray:
    """Assign the points to clusters, after the manner of k-means++.

    That gives a distant group of points a component of its own, even if its weight is small.
    """
    scaled = points / np.sqrt(np.diag(covariance(points, weights)))
    distances, nearest = [], np.ones(len(points))
    for _ in range(size):
        centre = scaled[rng.choice(len(points), p=softmax(np.log(weights * nearest**2 + 1e-300)))]
        distances.append(np.sum((scaled - centre) ** 2, axis=1))
        nearest = np.min(distances, axis=0)
    return np.argmin(distances, axis=0) == np.arange(size)[:, None]


def _maximise(points: np.ndarray, membership: np.ndarray) -> Mixture:
    """The maximisation step, regularised for components that have few points.

    Such a component is widened, and its covariance is pulled towards the mean shape of all components at its
    own scale. A component with too few points to define a covariance is dropped.
    """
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
