"""Drawing from the surrogate's posterior, and measuring its evidence."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from gravibert.flex.archive import Archive
from gravibert.flex.mixture import Mixture, fit_mixture, select
from gravibert.flex.problem import Problem, log_prior
from gravibert.flex.surrogate import Surrogate
from gravibert.flex.weights import effective_size, resample

_PILOT = 5000
_SURPLUS = 3
"""A pool has this many effective points for each one that is wanted..."""
_LARGEST_SURPLUS = 100
"""...but no more than this many points in all."""


@dataclass(frozen=True)
class Draw:
    """Distinct latent points, how often each was drawn, and the normalised density that they follow."""

    latent: np.ndarray
    counts: np.ndarray
    log_density: np.ndarray
    normalisation_variance: float


@dataclass(frozen=True)
class Pool:
    """Many cheap draws from a mixture, weighted by the surrogate."""

    latent: np.ndarray
    log_surrogate: np.ndarray
    log_proposal: np.ndarray

    def log_weights(self, beta: float = 1.0) -> np.ndarray:
        return beta * self.log_surrogate + log_prior(self.latent) - self.log_proposal

    @property
    def log_evidence(self) -> float:
        return float(logsumexp(self.log_weights()) - np.log(len(self.latent)))

    @property
    def variance(self) -> float:
        """Of `log_evidence`."""
        return max(1 / effective_size(self.log_weights()) - 1 / len(self.latent), 0)


class ImportanceSampler:
    """Independent draws, resampled from a pool many times their number.

    A small share follows the pool's broad proposal and not the surrogate. That bounds the
    weights wherever the surrogate is too low.
    """

    defensive = 0.02

    def __init__(self, archive: Archive, surrogate: Surrogate, rng: np.random.Generator) -> None:
        self._problem, self._surrogate, self._rng = archive.problem, surrogate, rng
        self.proposal = self._fit_proposal(archive)
        pilot = self._weigh(self.proposal, 4 * _PILOT)
        self._log_evidence = pilot.log_evidence
        self._surplus = min(
            _SURPLUS * len(pilot.latent) / effective_size(pilot.log_weights()), _LARGEST_SURPLUS
        )

    def draw(self, size: int) -> Draw:
        """A fresh draw, which shares no point with any earlier one."""
        pool = self._pool(self.proposal, size)
        self._log_evidence = pool.log_evidence
        log_density = self._log_density(pool.latent, pool.log_surrogate, pool.log_proposal)
        log_weights = log_density - pool.log_proposal
        rows, counts = np.unique(resample(log_weights, size, self._rng), return_counts=True)
        log_mass = logsumexp(log_weights) - np.log(len(log_weights))
        return Draw(pool.latent[rows], counts, log_density[rows] - log_mass, pool.variance)

    def tempered(self, size: int, temperature: float) -> np.ndarray:
        """Up to `size` latent points from `prior surrogate^(1 / temperature)`, to train on."""
        pool = self._pool(self.proposal.widened(np.sqrt(temperature)), size)
        return pool.latent[np.unique(resample(pool.log_weights(1 / temperature), size, self._rng))]

    def log_reach(self, latent: np.ndarray) -> np.ndarray:
        """The density at which the last draw could find these points, be surrogate or proposal the limit."""
        log_proposal = self.proposal.log_density(latent)
        log_density = self._log_density(latent, self._log_surrogate(latent), log_proposal)
        return np.minimum(log_density, log_proposal + np.log(self._surplus))

    def _fit_proposal(self, archive: Archive) -> Mixture:
        """Mostly a fit to the surrogate. The design's own proposals cover what that fit leaves out."""
        proposal = fit_mixture(archive.latent, archive.log_weights(), self._rng).widened(1.2, flatten=0.5)
        margin = select(archive.proposals, archive.latent, archive.log_weights(), self._rng).widened(
            1.2, flatten=0.5
        )
        for _ in range(max(2, self._problem.dimension - 2)):
            pilot = self._weigh(proposal, _PILOT * self._problem.dimension)
            fitted = fit_mixture(pilot.latent, pilot.log_weights(), self._rng).widened(1.1, flatten=0.7)
            proposal = Mixture.blend(
                (0.7, fitted), (0.28, margin), (0.02, Mixture.standard(self._problem.dimension))
            )
        return proposal

    def _pool(self, proposal: Mixture, wanted: int) -> Pool:
        return self._weigh(proposal, max(int(self._surplus * wanted), 4 * _PILOT))

    def _weigh(self, proposal: Mixture, size: int) -> Pool:
        latent = proposal.sample(size, self._rng)
        return Pool(latent, self._log_surrogate(latent), proposal.log_density(latent))

    def _log_surrogate(self, latent: np.ndarray) -> np.ndarray:
        return constrained(self._surrogate, self._problem, latent)

    def _log_density(
        self, latent: np.ndarray, log_surrogate: np.ndarray, log_proposal: np.ndarray
    ) -> np.ndarray:
        log_density = np.log1p(-self.defensive) + log_surrogate + log_prior(latent) - self._log_evidence
        if self.defensive:
            log_density = np.logaddexp(log_density, np.log(self.defensive) + log_proposal)
        return np.where(np.isfinite(log_surrogate), log_density, -np.inf)


def constrained(surrogate: Surrogate, problem: Problem, latent: np.ndarray) -> np.ndarray:
    """The surrogate's `ln L` at latent points, and `-inf` where the prior forbids them."""
    values = problem.values(latent)
    return np.where(problem.permits(values), surrogate(values), -np.inf)
