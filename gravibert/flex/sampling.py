"""Draws from the surrogate's posterior by importance resampling, and estimates its evidence."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from gravibert.flex.archive import Archive
from gravibert.flex.mixture import Mixture, fit_mixture, select
from gravibert.flex.problem import Problem, log_prior
from gravibert.flex.surrogate import Surrogate
from gravibert.flex.weights import effective_size, resample

# The unit for the sizes of the pools with which a proposal is fitted and tested.
_PILOT = 5000
# A pool should have this many effective samples for each point that is wanted from it.
_SURPLUS = 3
# A pool has at most this many points for each that is wanted, unless it would then be very small.
_LARGEST_SURPLUS = 100


@dataclass(frozen=True)
class Draw:
    """Points that were drawn from the surrogate's posterior, before the true likelihood is known.

    Attributes:
        latent: The distinct points, in latent coordinates.
        counts: How often each was drawn.
        log_density: The logarithm of the normalised density that the draw follows, at each point.
        normalisation_variance: The variance of the logarithm of that density's estimated normalisation.
    """

    latent: np.ndarray
    counts: np.ndarray
    log_density: np.ndarray
    normalisation_variance: float


@dataclass(frozen=True)
class Pool:
    """Many draws from a mixture, at which the surrogate has been evaluated.

    Attributes:
        latent: The points, in latent coordinates.
        log_surrogate: The surrogate's `ln L` at each.
        log_proposal: The mixture's log-density at each.
    """

    latent: np.ndarray
    log_surrogate: np.ndarray
    log_proposal: np.ndarray

    def log_weights(self, beta: float = 1.0) -> np.ndarray:
        """The logarithms of the importance weights for the prior times the surrogate to the power `beta`."""
        return beta * self.log_surrogate + log_prior(self.latent) - self.log_proposal

    @property
    def log_evidence(self) -> float:
        """The logarithm of the surrogate's evidence, which is the mean of the weights."""
        return float(logsumexp(self.log_weights()) - np.log(len(self.latent)))

    @property
    def variance(self) -> float:
        """The estimated variance of `log_evidence`, `1 / ESS - 1 / N`."""
        return max(1 / effective_size(self.log_weights()) - 1 / len(self.latent), 0)


class ImportanceSampler:
    """Draws from the surrogate's posterior by resampling a pool that is many times larger than the draw.

    Args:
        archive: The evaluated points, from which the fit of the proposal starts.
        surrogate: The learned log-likelihood.
        rng: The source of random numbers.

    Attributes:
        proposal: The mixture from which the pools are drawn.
        defensive: The fraction of a draw that follows the broad proposal and not the surrogate. It bounds the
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
        """Draw `size` points from a new pool, so that the draw shares no point with any earlier one."""
        pool = self._pool(self.proposal, size)
        self._log_evidence = pool.log_evidence
        log_density = self._log_density(pool.latent, pool.log_surrogate, pool.log_proposal)
        log_weights = log_density - pool.log_proposal
        rows, counts = np.unique(resample(log_weights, size, self._rng), return_counts=True)
        log_mass = logsumexp(log_weights) - np.log(len(log_weights))
        return Draw(pool.latent[rows], counts, log_density[rows] - log_mass, pool.variance)

    def tempered(self, size: int, temperature: float) -> np.ndarray:
        """Draw up to `size` latent points from `prior surrogate^(1 / temperature)`, for further training."""
        pool = self._pool(self.proposal.widened(np.sqrt(temperature)), size)
        return pool.latent[np.unique(resample(pool.log_weights(1 / temperature), size, self._rng))]

    def log_reach(self, latent: np.ndarray) -> np.ndarray:
        """The log-density with which the last draw could in practice reach these latent points.

        It is the lower of two limits. One is the density that the draw aims at. The other is the density of
        the pool's points for each point drawn, since a draw can only contain what the pool contains.
        """
        log_proposal = self.proposal.log_density(latent)
        log_density = self._log_density(latent, self._log_surrogate(latent), log_proposal)
        return np.minimum(log_density, log_proposal + np.log(self._surplus))

    def _fit_proposal(self, archive: Archive) -> Mixture:
        """Fit a mixture to the surrogate's posterior.

        The design's own proposals and the prior are blended in, to cover what that fit leaves out.
        """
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
    """The surrogate's `ln L`, or `-inf` where the prior's constraints are not met.

    Args:
        surrogate: The learned log-likelihood.
        problem: The prior and its constraints.
        latent: The points, in latent coordinates.
    """
    values = problem.values(latent)
    return np.where(problem.permits(values), surrogate(values), -np.inf)
