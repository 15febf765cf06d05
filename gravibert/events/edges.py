"""Is the source outside the prior? Where the posterior touches a bound, look beyond it."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from bilby.core.prior import PowerLaw, Prior
from scipy.special import expit

from gravibert.events.model import Model, build_model
from gravibert.events.priors import constraints
from gravibert.flex.design import rough_log_evidence
from gravibert.physics.templates import Parameters

PILED_UP = 0.98
"""With more than this share of the posterior beyond a bound, what is left inside is no answer."""

_TRACE = 0.02
_LOUD = 50.0
_REACH = {"chirp_mass": 2.0, "luminosity_distance": 4.0}
"""The factor by which each prior is continued."""


@dataclass(frozen=True)
class Edge:
    """A bound, and the share of the posterior that would lie beyond it if the prior went on."""

    parameter: str
    side: str
    bound: float
    share_beyond: float
    likelihood_calls: int

    @property
    def touched(self) -> bool:
        return _TRACE < self.share_beyond <= PILED_UP

    @property
    def piled_up(self) -> bool:
        return self.share_beyond > PILED_UP

    def __str__(self) -> str:
        share = "over 99%" if self.share_beyond > 0.99 else f"about {self.share_beyond:.0%}"
        return (
            f"the posterior {'piles up at' if self.piled_up else 'touches'} the prior's {self.side}"
            f" {self.parameter}, {self.bound:g}: {share} of it would lie beyond, in a wider prior"
        )


def examine_edges(model: Model, samples: Parameters, log_evidence: float) -> list[Edge]:
    """A binary far below the lightest in the prior leaves only a faint, false posterior, anywhere in it."""
    edges = []
    for name, side in product(_REACH, ("minimum", "maximum")):
        prior, bound = model.priors[name], getattr(model.priors[name], side)
        suspect = (name, side) == ("chirp_mass", "minimum") and log_evidence < _LOUD
        if (
            not prior.is_fixed
            and bound > 0
            and prior.prob(bound) > 0
            and (suspect or _touches(samples[name], bound))
        ):
            edges.append(_look_beyond(model, name, side, log_evidence))
    return edges


def _touches(samples: np.ndarray, bound: float) -> bool:
    """Whether the tenth of the posterior's span that is next to the bound holds more than a trace of it."""
    gaps = np.abs(np.log(samples / bound))
    return bool(np.mean(gaps < np.quantile(gaps, 0.99) / 10) > _TRACE)


def _look_beyond(model: Model, name: str, side: str, log_evidence: float) -> Edge:
    prior, likelihood = model.priors[name], model.likelihood
    bound = float(getattr(prior, side))
    beyond = _continued(prior, bound, _REACH[name] ** (1 if side == "maximum" else -1))
    priors = {key: value for key, value in model.priors.items() if key not in constraints(model.priors)}
    outside = build_model(
        likelihood.segment, priors | {name: beyond}, likelihood.templates.approximant, "all", model.rng
    )
    log_outside, calls = rough_log_evidence(outside.problem, model.rng)
    log_odds = log_outside - log_evidence + np.log(prior.prob(bound) / beyond.prob(bound))
    return Edge(name, side, bound, float(expit(log_odds)), calls)


def _continued(prior: Prior, bound: float, factor: float) -> Prior:
    """The power law that the prior follows at its bound, from there to `factor` times as far."""
    inside = bound + 0.01 * prior.width * (1 if factor < 1 else -1)
    slope = np.log(prior.prob(bound) / prior.prob(inside)) / np.log(bound / inside)
    return PowerLaw(float(np.clip(slope, -4, 4).round(2)), *sorted([bound, bound * factor]))
