"""The guard against modes that the surrogate has missed, which the effective sample size cannot show.

The effective sample size tests the surrogate only where it has mass, so the guard evaluates the true
likelihood elsewhere. Local optimisers, called scouts, climb from the highest local maxima of the design that
lie outside the known posterior. The archive's own importance weights then say how much of the posterior the
sampler cannot reach.

A mode can be found only if some point of the design fell on its slopes.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.special import logsumexp
from scipy.stats import chi2

from gravibert.flex.archive import Archive
from gravibert.flex.mixture import Mixture, fit_mixture
from gravibert.flex.problem import log_prior
from gravibert.flex.sampling import ImportanceSampler

# The most steps that a scout takes.
_GENERATIONS = 40
# Scouts start only from among this many of the first proposed points.
_MOST_CANDIDATES = 20_000
# A point is out of the sampler's reach if the posterior's log-density there exceeds the sampler's by more
# than this.
_BLIND = 3.0
# A maximum that a scout has found is not sampled if its mass is below `exp(-_NEGLIGIBLE)` of the evidence.
_NEGLIGIBLE = 12.0


def missed_weights(archive: Archive, sampler: ImportanceSampler) -> np.ndarray:
    """The posterior mass of each of the archive's points that the sampler would almost never reach.

    Args:
        archive: The evaluated points, with their own importance weights.
        sampler: The sampler of the surrogate that is being tested.

    Returns:
        The logarithm of each such point's normalised weight, and `-inf` for the other points. The weights sum
            to the fraction of the posterior that is missed.
    """
    log_weights = archive.log_weights()
    log_evidence = logsumexp(log_weights)
    missed = log_weights - log_evidence > -20
    latent = archive.latent[missed]
    log_posterior = archive.log_likelihood[missed] + log_prior(latent) - log_evidence
    missed[missed] = log_posterior > sampler.log_reach(latent) + _BLIND
    return np.where(missed, log_weights - log_evidence, -np.inf)


def search(archive: Archive, samples: np.ndarray, scouts: int, rng: np.random.Generator) -> None:
    """Look for modes outside the known posterior, and sample those that may hold mass.

    Args:
        archive: The evaluated points. Every point that the search evaluates is added to it.
        samples: Samples of the known posterior, in latent coordinates.
        scouts: The largest number of local maxima to climb from.
        rng: The source of random numbers.
    """
    dimension = archive.problem.dimension
    known = fit_mixture(samples, np.zeros(len(samples)), rng)
    brood = 12 + 4 * dimension
    climbing = _place_scouts(archive, known, scouts)
    for generation in range(_GENERATIONS):
        if not climbing:
            break
        broods = _side_by_side(climbing)
        latent, log_likelihood = archive.propose(broods, brood * len(climbing), rng)
        owners = broods.log_terms(latent).argmax(axis=0)
        for index, scout in enumerate(climbing):
            scout.climb(latent[owners == index], (log_likelihood + log_prior(latent))[owners == index])
        climbing = [scout for scout in climbing if not _inside(known, scout.best[None])[0]]
        done = [scout for scout in climbing if scout.settled or generation == _GENERATIONS - 1]
        _survey(archive, done, 5 * brood, rng)
        climbing = [scout for scout in climbing if scout not in done]


@dataclass(eq=False)
class _Scout:
    """A local optimiser: an elitist evolution strategy that adapts its covariance as it climbs.

    Attributes:
        best: The highest point so far, in latent coordinates.
        height: The unnormalised log-posterior at that point.
        spread: The covariance of the next generation of points.
        settled: Whether the scout has stopped gaining height.
    """

    best: np.ndarray
    height: float
    spread: np.ndarray
    settled: bool = False

    def climb(self, latent: np.ndarray, heights: np.ndarray) -> None:
        if len(latent) < 8:
            return
        elite = np.argsort(-heights)[: len(latent) // 4]
        steps, gain = latent[elite] - self.best, heights[elite[0]] - self.height
        self.spread = (self.spread + steps.T @ steps / len(elite)) * (0.7 if gain > 0 else 0.3)
        if gain > 0:
            self.best, self.height = latent[elite[0]], heights[elite[0]]
        self.settled = gain < 0.5 and self.height - np.median(heights) < len(self.best)

    @property
    def log_mass(self) -> float:
        return self.height + np.linalg.slogdet(2 * np.pi * self.spread)[1] / 2


def _place_scouts(archive: Archive, known: Mixture, count: int) -> list[_Scout]:
    """Start scouts at the highest points that lie above all their nearest neighbours, outside `known`."""
    dimension = archive.problem.dimension
    latent = archive.latent[archive.proposed][:_MOST_CANDIDATES]
    log_likelihood = archive.log_likelihood[archive.proposed][:_MOST_CANDIDATES]
    distances, neighbours = KDTree(latent).query(latent, k=3 * dimension + 4)
    tops = np.flatnonzero(
        (log_likelihood > log_likelihood[neighbours[:, 1:]].max(axis=1)) & ~_inside(known, latent)
    )
    heights = log_likelihood + log_prior(latent)
    return [
        _Scout(latent[top], heights[top], np.eye(dimension) * distances[top, 2] ** 2 / dimension)
        for top in tops[np.argsort(-log_likelihood[tops])][:count]
    ]


def _survey(archive: Archive, scouts: list[_Scout], size: int, rng: np.random.Generator) -> None:
    """Sample around the maxima that these scouts found, so that the archive's weights measure their mass."""
    worthwhile = [
        scout for scout in scouts if scout.log_mass > logsumexp(archive.log_weights()) - _NEGLIGIBLE
    ]
    if worthwhile:
        summits = _side_by_side(worthwhile)
        archive.propose(Mixture.blend((1, summits), (1, summits.widened(2))), size * len(worthwhile), rng)


def _side_by_side(scouts: list[_Scout]) -> Mixture:
    return Mixture(
        np.ones(len(scouts)), np.array([s.best for s in scouts]), np.array([s.spread for s in scouts])
    )


def _inside(known: Mixture, latent: np.ndarray) -> np.ndarray:
    return known.squared_distances(latent).min(axis=0) < chi2.ppf(0.9, latent.shape[1])
