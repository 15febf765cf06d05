"""The published sampler: eryn's parallel-tempered ensemble MCMC on the surrogate."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from eryn.ensemble import EnsembleSampler
from eryn.prior import ProbDistContainer, uniform_dist
from scipy.special import ndtr

from gravibert.flex.archive import Archive
from gravibert.flex.mixture import Mixture, fit_mixture
from gravibert.flex.problem import to_latent
from gravibert.flex.sampling import Draw, ImportanceSampler, constrained
from gravibert.flex.settings import Chains
from gravibert.flex.surrogate import Surrogate
from gravibert.flex.weights import capped, resample

# The name under which eryn stores the chain of a single model.
_BRANCH = "model_0"
# One step of the chains in this many is kept.
_THINNING = 10


class TemperedSampler(ImportanceSampler):
    """Draws from the surrogate's posterior with parallel-tempered MCMC.

    The pool of the base class serves only to estimate the surrogate's evidence.

    Args:
        archive: The evaluated points, from which the walkers start.
        surrogate: The learned log-likelihood.
        chains: The numbers of temperatures, walkers and steps.
        rng: The source of random numbers.
    """

    defensive = 0.0

    def __init__(
        self, archive: Archive, surrogate: Surrogate, chains: Chains, rng: np.random.Generator
    ) -> None:
        self._chains, self._betas = chains, 0.5 ** np.arange(chains.temperatures)
        super().__init__(archive, surrogate, rng)

    def draw(self, size: int) -> Draw:
        """Run the chains further, and draw `size` points from the new part of the coldest."""
        self._advance(max(self._chains.steps, -(-size // self._chains.walkers) * _THINNING))
        latent, counts = np.unique(self.tempered(size, 1.0), axis=0, return_counts=True)
        pool = self._pool(self.proposal, size)
        self._log_evidence = pool.log_evidence
        log_density = self._log_density(
            latent, self._log_surrogate(latent), self.proposal.log_density(latent)
        )
        return Draw(latent, counts, log_density, pool.variance)

    def tempered(self, size: int, temperature: float) -> np.ndarray:
        """Up to `size` latent points from the latest steps of the chain nearest to this temperature."""
        rung = np.argmin(np.abs(np.log(self._betas * temperature)))
        points = self._history[:, rung].reshape(-1, self._problem.dimension)
        return to_latent(self._rng.permutation(points)[:size])

    def _fit_proposal(self, archive: Archive) -> Mixture:
        """Burn the chains in from the archive's points, and fit a mixture to the coldest."""
        walkers = self._chains.walkers
        rows = [
            resample(capped(archive.log_weights(beta), walkers), walkers, self._rng) for beta in self._betas
        ]
        start = archive.latent[np.array(rows)]
        self._history = ndtr(start + 1e-6 * self._rng.standard_normal(start.shape))[None]
        self._advance(self._chains.steps)
        cold = to_latent(self._history[len(self._history) // 2 :, 0].reshape(-1, self._problem.dimension))
        fitted = fit_mixture(cold, np.zeros(len(cold)), self._rng)
        return Mixture.blend((0.7, fitted), (0.3, fitted.widened(1.5)))

    def _advance(self, steps: int) -> None:
        dimension = self._problem.dimension
        with _seeded_numpy(int(self._rng.integers(2**32))):
            sampler = EnsembleSampler(
                self._chains.walkers,
                dimension,
                lambda unit: np.maximum(constrained(self._surrogate, self._problem, to_latent(unit)), -1e100),
                ProbDistContainer({index: uniform_dist(0.0, 1.0) for index in range(dimension)}),
                tempering_kwargs={"betas": self._betas.copy(), "adaptive": False},
                vectorize=True,
            )
            sampler.run_mcmc(self._history[-1][:, :, None], max(steps // _THINNING, 1), thin_by=_THINNING)
        self._history = sampler.get_chain()[_BRANCH][:, :, :, 0]


@contextmanager
def _seeded_numpy(seed: int) -> Iterator[None]:
    """Seed NumPy's global generator, which eryn draws from, and restore its state afterwards."""
    state = np.random.get_state()
    np.random.seed(seed)
    try:
        yield
    finally:
        np.random.set_state(state)
