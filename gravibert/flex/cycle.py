"""The FLEX cycle: design, train, sample, check, and retrain until the result is verified."""

import logging
import time
from dataclasses import asdict
from pathlib import Path

import numpy as np
from scipy.special import logsumexp

from gravibert.errors import GravibertError
from gravibert.flex import design, guard, storage
from gravibert.flex.archive import Archive
from gravibert.flex.problem import Problem, log_prior
from gravibert.flex.result import Cycle, Result, WeightedSamples
from gravibert.flex.sampling import Draw, ImportanceSampler
from gravibert.flex.settings import Settings
from gravibert.flex.surrogate import Surrogate
from gravibert.flex.training import train
from gravibert.flex.weights import effective_size

log = logging.getLogger(__name__)


def run(
    problem: Problem,
    settings: Settings | None = None,
    seed: int | None = None,
    start: np.ndarray | None = None,
    checkpoint: Path | None = None,
) -> Result:
    """Compute the posterior and the evidence of a problem.

    Each cycle trains a surrogate and tests it three times. A first draw must reach the threshold on the
    effective sample size (ESS), the guard must find no missed mode, and a fresh draw must reach the threshold
    again. That last draw is the result. After a failure, more points are evaluated and the cycle is repeated.

    Args:
        problem: The likelihood and the prior.
        settings: The settings of the cycle. The default is `Settings()`.
        seed: The seed of all random numbers. `None` gives a different run each time.
        start: A guess at posterior samples, as points of the unit cube. The whole prior is still explored.
        checkpoint: A file in which all likelihood values are saved before each training. A run that finds
            this file goes on from it.

    Returns:
        The result. Reaching `max_cycles` or `max_calls` raises nothing, so test its `converged`.
    """
    return _Run(problem, settings or Settings(), seed, checkpoint).finish(start)


class _Run:
    """The state of one call of `run`."""

    def __init__(
        self, problem: Problem, settings: Settings, seed: int | None, checkpoint: Path | None
    ) -> None:
        self.problem, self.settings, self.checkpoint = problem, settings, checkpoint
        self.archive, self.cycles = Archive(problem), list[Cycle]()
        self.began = time.perf_counter()
        self.rng = np.random.default_rng(seed)
        self.log_allowed, self.allowed_variance = problem.normalisation(self.rng)
        if checkpoint is not None and checkpoint.exists():
            self._restore(checkpoint)

    def finish(self, start: np.ndarray | None) -> Result:
        if not self.archive.calls:
            design.fill(self.archive, self.settings.design, self.rng, start)
            log.info("Design: %d likelihood calls", self.archive.calls)
        surrogate = None
        while True:
            self._save()
            surrogate = train(self.archive, self.settings.training, surrogate, self.rng)
            sampler = self._sampler(surrogate)
            cycle, posterior = self._verify(sampler)
            cycle.likelihood_calls, cycle.seconds = self.archive.calls, time.perf_counter() - self.began
            self.cycles.append(cycle)
            log.info(
                "Cycle %d: ESS/N %.2f, %d likelihood calls, %.0f s: %s",
                *(cycle.number, posterior.ess_fraction, cycle.likelihood_calls, cycle.seconds),
                cycle.failure or "converged",
            )
            if cycle.failure is None:
                return Result(posterior, surrogate, self.cycles, None)
            if limit := self._limit_reached():
                return Result(posterior, surrogate, self.cycles, f"{cycle.failure} at the limit {limit}")
            stalled = cycle.number > 1 and posterior.ess_fraction < self.settings.min_ess_fraction
            if stalled and self.problem.sharpen:
                self.problem.sharpen()
            self._extend(sampler)

    def _sampler(self, surrogate: Surrogate) -> ImportanceSampler:
        if self.settings.sampler == "importance":
            return ImportanceSampler(self.archive, surrogate, self.rng)
        # eryn takes a second to import, so it is imported only if it is used.
        from gravibert.flex.tempering import TemperedSampler

        return TemperedSampler(self.archive, surrogate, self.settings.chains, self.rng)

    def _verify(self, sampler: ImportanceSampler) -> tuple[Cycle, WeightedSamples]:
        """Make the cycle's three tests, and stop at the first that fails."""
        settings, points = self.settings, len(self.archive.latent)
        check = sampler.draw(settings.check_samples)
        posterior = self._reweight(check)
        cycle = Cycle(len(self.cycles) + 1, points, posterior.ess_fraction)
        if posterior.ess_fraction < settings.min_ess_fraction:
            cycle.failure = f"ESS/N is below {settings.min_ess_fraction:g}"
            return cycle, posterior
        guard.search(self.archive, check.latent, settings.scouts, self.rng)
        cycle.missed_mass = float(np.exp(guard.missed_weights(self.archive, sampler)).sum())
        if cycle.missed_mass > settings.max_missed_mass:
            cycle.failure = f"the surrogate misses {cycle.missed_mass:.1%} of the posterior"
            return cycle, posterior
        posterior = self._reweight(sampler.draw(settings.samples))
        cycle.confirmed_ess_fraction = posterior.ess_fraction
        if posterior.ess_fraction < settings.min_ess_fraction:
            cycle.failure = f"ESS/N is below {settings.min_ess_fraction:g} on a fresh draw"
        return cycle, posterior

    def _reweight(self, draw: Draw) -> WeightedSamples:
        """Weight a draw by the true likelihood.

        The evidence is the mean of `prior L / density`. For a draw that follows the surrogate, that is the
        surrogate's evidence times the mean of `L / L_net`, where `L_net` is the surrogate's likelihood.
        """
        log_likelihood, extras = self.archive.add(draw.latent)
        log_weights = np.log(draw.counts) + log_likelihood + log_prior(draw.latent) - draw.log_density
        drawn, effective = int(draw.counts.sum()), effective_size(log_weights)
        if not effective:
            raise GravibertError("the likelihood is zero at every point that the surrogate proposed")
        columns = dict(zip(self.problem.names, self.problem.values(draw.latent).T, strict=True))
        return WeightedSamples(
            columns | extras | {"log_likelihood": log_likelihood},
            log_weights,
            drawn,
            log_evidence=float(logsumexp(log_weights) - np.log(drawn) - self.log_allowed),
            log_evidence_error=float(
                np.sqrt(
                    max(1 / effective - 1 / drawn, 0) + draw.normalisation_variance + self.allowed_variance
                )
            ),
        )

    def _extend(self, sampler: ImportanceSampler) -> None:
        """After a failed cycle, evaluate more points: from the surrogate, and in more design stages."""
        settings = self.settings
        for temperature in 1.0, settings.retrain_temperature:
            self.archive.add(sampler.tempered(-(-settings.retrain_calls // 2), temperature))
        for _ in range(settings.refine_stages):
            missed = guard.missed_weights(self.archive, sampler)
            design.refine(self.archive, settings.design, sampler.proposal, missed, self.rng)

    def _limit_reached(self) -> str | None:
        settings = self.settings
        if len(self.cycles) >= settings.max_cycles:
            return f"flex.max_cycles={settings.max_cycles}"
        if self.archive.calls + settings.retrain_calls > settings.max_calls:
            return f"flex.max_calls={settings.max_calls}"
        return None

    def _save(self) -> None:
        if self.checkpoint is not None:
            header = {
                "cycles": [asdict(cycle) for cycle in self.cycles],
                "seconds": time.perf_counter() - self.began,
                "rng": self.rng.bit_generator.state,
            }
            storage.save(self.checkpoint, "flex-checkpoint", header, self.archive.state())

    def _restore(self, checkpoint: Path) -> None:
        header, state = storage.load(checkpoint, "flex-checkpoint")
        self.archive.restore(state)
        self.cycles = [Cycle(**cycle) for cycle in header["cycles"]]
        self.began -= header["seconds"]
        self.rng.bit_generator.state = header["rng"]
        log.info("Resuming with %d likelihood calls from %s", self.archive.calls, checkpoint)
