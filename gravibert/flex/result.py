"""What a run of FLEX returns."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from gravibert.flex.surrogate import Surrogate
from gravibert.flex.weights import effective_size, resample


@dataclass
class Cycle:
    """The record of one cycle. A test that was not reached has the value `None`.

    Attributes:
        number: The number of the cycle, counted from 1.
        training_points: The number of points in the archive when the surrogate was trained.
        check_ess_fraction: The effective sample size of the first draw, as a fraction of its size.
        missed_mass: The fraction of the posterior that the guard found out of the sampler's reach.
        confirmed_ess_fraction: The effective sample size of the fresh draw, as a fraction of its size.
        likelihood_calls: The number of likelihood calls from the start of the run to the end of this cycle.
        seconds: The time from the start of the run to the end of this cycle.
        failure: Why the cycle failed, or `None` if it passed.
    """

    number: int
    training_points: int
    check_ess_fraction: float
    missed_mass: float | None = None
    confirmed_ess_fraction: float | None = None
    likelihood_calls: int = 0
    seconds: float = 0.0
    failure: str | None = None


@dataclass(frozen=True)
class WeightedSamples:
    """Posterior samples: a draw from the surrogate, with importance weights from the true likelihood.

    Attributes:
        columns: The parameters, `log_likelihood` and the likelihood's further columns, by name.
        log_weights: The logarithm of each row's weight, which is not normalised.
        drawn: The size of the draw. A point that was drawn several times is one row with a larger weight.
        log_evidence: The natural logarithm of the evidence.
        log_evidence_error: Its estimated standard error.
    """

    columns: dict[str, np.ndarray]
    log_weights: np.ndarray
    drawn: int
    log_evidence: float
    log_evidence_error: float

    @property
    def effective_samples(self) -> float:
        """The effective sample size of the weights, `sum(w)^2 / sum(w^2)`."""
        return effective_size(self.log_weights)

    @property
    def ess_fraction(self) -> float:
        """The effective sample size divided by the size of the draw, which the docs call ESS/N."""
        return self.effective_samples / self.drawn

    def equally_weighted(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Resample the `columns` to as many equally weighted rows as there are effective samples."""
        rows = resample(self.log_weights, max(int(self.effective_samples), 1), rng)
        return {name: column[rows] for name, column in self.columns.items()}


@dataclass(frozen=True)
class Result:
    """The result of a run of FLEX.

    Attributes:
        posterior: The samples and the evidence. Unless the run `converged`, they are its last attempt, and
            must not be trusted.
        surrogate: The last surrogate that was trained.
        cycles: The record of each cycle.
        reason: Why the run did not converge, or `None` if it did.
    """

    posterior: WeightedSamples
    surrogate: Surrogate
    cycles: list[Cycle]
    reason: str | None

    @property
    def converged(self) -> bool:
        """Whether the last cycle passed all its tests."""
        return self.reason is None

    @property
    def likelihood_calls(self) -> int:
        """The number of points at which the true likelihood was evaluated in the whole run."""
        return self.cycles[-1].likelihood_calls

    def record(self) -> dict[str, Any]:
        """A summary of the run and its cycles in built-in types, which JSON can hold."""
        return {
            "converged": self.converged,
            "ess_fraction": self.posterior.ess_fraction,
            "effective_samples": self.posterior.effective_samples,
            "likelihood_calls": self.likelihood_calls,
            "cycles": [asdict(cycle) for cycle in self.cycles],
        }
