"""The inference problem that FLEX is given: a likelihood and a prior.

Inside FLEX, points are held in *latent* coordinates, in which the prior is a standard normal distribution.
They have no bounds and all have the same scale, which suits Gaussian proposals.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtr, ndtri

from gravibert.errors import InputError, require

#: Further columns that a likelihood returns beside `ln L`, by name, with one entry for each point.
Extras = dict[str, np.ndarray]

# Points of the unit cube are kept this far from its faces, where latent coordinates are infinite.
_EDGE = 1e-12
# The number of draws in one estimate of the fraction of the prior that meets the constraints.
_PRIOR_DRAWS = 200_000


@dataclass(frozen=True)
class Problem:
    """A log-likelihood and a prior. Their functions take batches with shape `(points, parameters)`.

    Attributes:
        names: The names of the parameters, in the order of the columns.
        log_likelihood: Maps parameter values to `ln L`, or to `ln L` and a dict of further columns to keep
            with each sample. `ln L` may be `-inf`. It may also be a noisy estimate, provided that the
            estimate of `L` is unbiased.
        transform: Maps points of the unit cube to parameter values that follow the prior.
        periods: The period of each parameter in which the likelihood is periodic, by name.
        allowed: Says whether parameter values meet the prior's constraints, if it has any. The likelihood is
            never called where they do not.
        focus: Points of the unit cube that mark where the likelihood may have narrow peaks. Half of the
            design's first draws go there.
        sharpen: Makes a noisy likelihood less noisy, at a higher cost for each call. From the second cycle
            on, it is called after each cycle whose effective sample size is too low.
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
        """The number of parameters."""
        return len(self.names)

    def values(self, latent: np.ndarray) -> np.ndarray:
        """The parameter values at points that are given in latent coordinates."""
        return self.transform(np.clip(ndtr(latent), _EDGE, 1 - _EDGE))

    def permits(self, values: np.ndarray) -> np.ndarray:
        """Whether each row of parameter values meets the prior's constraints."""
        return np.ones(len(values), bool) if self.allowed is None else np.asarray(self.allowed(values), bool)

    def allowed_fraction(self, rng: np.random.Generator) -> float:
        """Estimate the fraction of the prior that meets the constraints, from 200,000 draws."""
        if self.allowed is None:
            return 1.0
        return float(self.permits(self.transform(rng.random((_PRIOR_DRAWS, self.dimension)))).mean())

    def normalisation(self, rng: np.random.Generator) -> tuple[float, float]:
        """The logarithm of the allowed fraction of the prior, and the variance of that logarithm.

        The evidence is divided by this fraction. For tight constraints, up to 25 estimates are averaged.
        """
        fractions = [self.allowed_fraction(rng)]
        while sum(fractions) < 0.1 and len(fractions) < 25:
            fractions.append(self.allowed_fraction(rng))
        fraction = max(float(np.mean(fractions)), 1e-300)
        return float(np.log(fraction)), (1 - fraction) / (fraction * _PRIOR_DRAWS * len(fractions))

    def evaluate(self, values: np.ndarray) -> tuple[np.ndarray, Extras]:
        """The `ln L` and the further columns, at parameter values that meet the constraints.

        Raises:
            InputError: If the likelihood gives NaN or `+inf`, or does not give one number for each row.
        """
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
    """Convert points of the unit cube to latent coordinates, by the standard normal's quantile function."""
    return ndtri(np.clip(unit, _EDGE, 1 - _EDGE))


def log_prior(latent: np.ndarray) -> np.ndarray:
    """The prior's log-density in latent coordinates, which is the standard normal's, without constraints."""
    return -0.5 * (np.sum(latent**2, axis=-1) + latent.shape[-1] * np.log(2 * np.pi))


def same_values(values: np.ndarray, others: np.ndarray) -> bool:
    """Whether two arrays agree up to rounding, even in columns that lie far from zero.

    The tolerance is 1e-9 of a column's range, plus four steps of floating-point precision.

    >>> times = 1126259462 + np.array([0.0, 0.1])
    >>> same_values(times, np.nextafter(times, 0)), same_values(times, times + 1e-4)
    (True, False)
    """
    if values.shape != others.shape:
        return False
    tolerance = 1e-9 * np.ptp(others, axis=0) + 4 * np.spacing(np.abs(others))
    return bool(np.all(np.abs(values - others) <= tolerance))
