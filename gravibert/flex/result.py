"""What a run of FLEX returns."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from gravibert.flex.surrogate import Surrogate
from gravibert.flex.weights import effective_size, resample


@dataclass
class Cycle:
    """The record of one cycle. A test that was not reached is `None`."""

    number: int
    training_points: int
    check_ess_fraction: float
    missed_mass: float | None = None
    confirmed_ess_fraction: float | None = None
    likelihood_calls: int = 0  # since the run began, as are the seconds
    seconds: float = 0.0
    failure: str | None = None


@dataclass(frozen=True)
class WeightedSamples:
    """A draw from the surrogate, weighted by the true likelihood."""

    columns: dict[str, np.ndarray]  # the parameters, `log_likelihood`, and whatever the likelihood added
    log_weights: np.ndarray
    drawn: int  # counting repeats, which are merged into one heavier row
    log_evidence: float
    log_evidence_error: float

    @property
    def effective_samples(self) -> float:
        return effective_size(self.log_weights)

    @property
    def ess_fraction(self) -> float:
        return self.effective_samples / self.drawn

    def equally_weighted(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """As many rows as there are effective samples."""
        rows = resample(self.log_weights, max(int(self.effective_samples), 1), rng)
        return {name: column[rows] for name, column in self.columns.items()}


@dataclass(frozen=True)
class Result:
    """Unless `converged`, the posterior is the last one tried, and `reason` says what is wrong with it."""

    posterior: WeightedSamples
    surrogate: Surrogate
    cycles: list[Cycle]
    reason: str | None

    @property
    def converged(self) -> bool:
        return self.reason is None

    @property
    def likelihood_calls(self) -> int:
        return self.cycles[-1].likelihood_calls

    def record(self) -> dict[str, Any]:
        """How the run went, as builtins."""
        return {
            "converged": self.converged,
            "ess_fraction": self.posterior.ess_fraction,
            "effective_samples": self.posterior.effective_samples,
            "likelihood_calls": self.likelihood_calls,
            "cycles": [asdict(cycle) for cycle in self.cycles],
        }
