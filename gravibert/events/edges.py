"""Is the source outside the prior? Where the posterior touches a bound, look beyond it."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from bilby.core.prior import Constraint, PowerLaw, Prior
from scipy.special import expit

from gravibert.events.model import Model, build_model
from gravibert.events.priors import constraints
from gravibert.flex.design import rough_log_evidence
from gravibert.parameters import PILED_UP
from gravibert.physics.templates import Parameters

_TRACE = 0.02
_SLIVER = 0.01
"""A constraint that cuts off less of the prior than this is not looked beyond."""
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


def examine_edges(
    model: Model, samples: Parameters, log_evidence: float, lighter_ruled_out: bool = False
) -> list[Edge]:
    """A binary far below the lightest in the prior leaves only a faint, false posterior, anywhere in it.

    So for a quiet event the lighter masses are always searched, unless a matched filter has done that.
    """
    inside = log_evidence + np.log(model.problem.allowed_fraction(model.rng))  # as evidences outside count
    edges = []
    for name, side in product([*_REACH, *constraints(model.priors)], ("minimum", "maximum")):
        prior, bound = model.priors[name], float(getattr(model.priors[name], side))
        if name in _REACH:
            suspect = (
                (name, side) == ("chirp_mass", "minimum") and log_evidence < _LOUD and not lighter_ruled_out
            )
            open_ended = not prior.is_fixed and bound > 0 and prior.prob(bound) > 0
            near = open_ended and (suspect or _touches(np.log(samples[name] / bound)))
        else:
            near = np.isfinite(bound) and _touches(samples[name] - bound)
        if near:
            log_outside, calls = _evidence_beyond(model, name, side, bound)
            edges.append(Edge(name, side, bound, float(expit(log_outside - inside)), calls))
    return edges


def _touches(offsets: np.ndarray) -> bool:
    """Whether the tenth of the posterior's span that is next to the bound holds more than a trace of it."""
    gaps = np.abs(offsets)
    return bool(np.mean(gaps < np.quantile(gaps, 0.99) / 10) > _TRACE)


def _evidence_beyond(model: Model, name: str, side: str, bound: float) -> tuple[float, int]:
    """On the scale of the prior inside, before its constraints; and the likelihood calls that it took."""
    priors, likelihood, log_scale = dict(model.priors), model.likelihood, 0.0
    if name in _REACH:
        beyond = _continued(priors[name], bound, _REACH[name] ** (1 if side == "maximum" else -1))
        log_scale = np.log(priors[name].prob(bound) / beyond.prob(bound))
        if name == "chirp_mass":  # constraints on the masses would end it again at once
            priors = {key: prior for key, prior in priors.items() if key not in constraints(priors)}
    else:
        beyond = Constraint(bound, np.inf) if side == "maximum" else Constraint(-np.inf, bound)
    approximant = likelihood.templates.approximant
    outside = build_model(likelihood.segment, priors | {name: beyond}, approximant, "all", model.rng).problem
    if outside.allowed_fraction(model.rng) < _SLIVER:
        return -np.inf, 0
    log_evidence, calls = rough_log_evidence(outside, model.rng)
    return log_evidence + log_scale, calls


def _continued(prior: Prior, bound: float, factor: float) -> Prior:
    """The power law that the prior follows at its bound, from there to `factor` times as far."""
    inside = bound + 0.01 * prior.width * (1 if factor < 1 else -1)
    slope = np.log(prior.prob(bound) / prior.prob(inside)) / np.log(bound / inside)
    return PowerLaw(float(np.clip(slope, -4, 4).round(2)), *sorted([bound, bound * factor]))
