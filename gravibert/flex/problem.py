"""What FLEX is asked to solve.

Inside the engine, points are *latent*: coordinates in which the prior is a standard normal. That
removes the prior's edges and scales, and makes Gaussian proposals natural.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtr, ndtri

from gravibert.errors import InputError, require

Extras = dict[str, np.ndarray]

_EDGE = 1e-12
_PRIOR_DRAWS = 200_000


@dataclass(frozen=True)
class Problem:
    """A log-likelihood and a prior. Every function takes a batch, `(points, parameters)`.

    Attributes:
        names: Of the parameters, in column order.
        log_likelihood: Gives `ln L`, or `ln L` and a dict of further columns to keep with each sample.
            It may be `-inf`. It may be noisy, if `L` is unbiased.
        transform: Takes the unit cube to the prior.
        periods: Of the parameters in which the likelihood is periodic.
        allowed: The prior's constraints, if any. The likelihood is never called where this is false.
        focus: Points of the unit cube that show where peaks can be narrow. Half the first search goes there.
        sharpen: Makes a noisy likelihood less so, at a price. It is called when the ESS stays low.
    """

    names: Sequence[str]
    log_likelihood: Callable[[np.ndarray], np.ndarray | tuple[np.ndarray, Extras]]
    transform: Callable[[np.ndarray], np.ndarray]
    periods: Mapping[str, float] = field(default_factory=dict)
    allowed: Callable[[np.ndarray], np.ndarray] | None = None
    focus: np.ndarray | None = None
    sharpen: Callable[[], None] | None = None

    def __post_init__(self) -> None:
        require(self.names, "the prior fixes every parameter, so there is nothing to sample")

    @property
    def dimension(self) -> int:
        return len(self.names)

    def values(self, latent: np.ndarray) -> np.ndarray:
        """The parameters at latent points."""
        return self.transform(np.clip(ndtr(latent), _EDGE, 1 - _EDGE))

    def permits(self, values: np.ndarray) -> np.ndarray:
        return np.ones(len(values), bool) if self.allowed is None else np.asarray(self.allowed(values), bool)

    def allowed_fraction(self, rng: np.random.Generator) -> float:
        """The share of the prior that meets the constraints, by which the evidence is normalised."""
        if self.allowed is None:
            return 1.0
        return float(self.permits(self.transform(rng.random((_PRIOR_DRAWS, self.dimension)))).mean())

    def normalisation(self, rng: np.random.Generator) -> tuple[float, float]:
        """The logarithm of the allowed fraction, and its variance. Tight constraints take more draws."""
        fractions = [self.allowed_fraction(rng)]
        while sum(fractions) < 0.1 and len(fractions) < 25:
            fractions.append(self.allowed_fraction(rng))
        fraction = max(float(np.mean(fractions)), 1e-300)
        return float(np.log(fraction)), (1 - fraction) / (fraction * _PRIOR_DRAWS * len(fractions))

    def evaluate(self, values: np.ndarray) -> tuple[np.ndarray, Extras]:
        """`ln L` and the further columns, at points that are allowed."""
        answer = self.log_likelihood(values)
        log_likelihood, extras = answer if isinstance(answer, tuple) else (answer, {})
        log_likelihood = np.asarray(log_likelihood, float)
        require(
            log_likelihood.shape == (len(values),), "the log-likelihood must return one number for each row"
        )
        if not (usable := log_likelihood < np.inf).all():
            where = dict(zip(self.names, values[~usable][0].tolist(), strict=True))
            raise InputError(f"the log-likelihood is {log_likelihood[~usable][0]} at {where}")
        return log_likelihood, extras


def to_latent(unit: np.ndarray) -> np.ndarray:
    """Latent points from points of the unit cube."""
    return ndtri(np.clip(unit, _EDGE, 1 - _EDGE))


def log_prior(latent: np.ndarray) -> np.ndarray:
    """The prior's log-density at latent points, before constraints."""
    return -0.5 * (np.sum(latent**2, axis=-1) + latent.shape[-1] * np.log(2 * np.pi))


def same_values(values: np.ndarray, others: np.ndarray) -> bool:
    """Whether each column agrees but for rounding, however far from zero it lies.

    >>> times = 1126259462 + np.array([0.0, 0.1])
    >>> same_values(times, np.nextafter(times, 0)), same_values(times, times + 1e-4)
    (True, False)
    """
    if values.shape != others.shape:
        return False
    tolerance = 1e-9 * np.ptp(others, axis=0) + 4 * np.spacing(np.abs(others))
    return bool(np.all(np.abs(values - others) <= tolerance))
