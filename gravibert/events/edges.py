"""Is the source outside the prior? Look beyond a bound that the posterior touches, and move it if ours."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import product

import numpy as np
from bilby.core.prior import Constraint, PowerLaw, Prior
from scipy.special import expit

from gravibert.events.checks.survey import Survey
from gravibert.events.model import Model, build_model
from gravibert.events.priors.defaults import Priors, constraints
from gravibert.flex.design import rough_log_evidence
from gravibert.physics.parameters import PILED_UP
from gravibert.physics.templates import Parameters

WIDEN = 0.2
"""A default bound is moved if more than this share of the posterior lies beyond it."""

_TRACE = 0.02
_SLIVER = 0.01
"""A constraint that cuts off less of the prior than this is not looked beyond."""
_STEPS = {"chirp_mass": 2.0, "mass_ratio": 2.5, "luminosity_distance": 4.0}
"""The factor by which each prior is continued."""


@dataclass(frozen=True)
class Edge:
    """A bound, and the share of the posterior that would lie beyond it if the prior went on."""

    parameter: str
    side: str
    bound: float
    share_beyond: float
    likelihood_calls: int = 0

    @property
    def touched(self) -> bool:
        return self.share_beyond > _TRACE

    @property
    def piled_up(self) -> bool:
        return self.share_beyond > PILED_UP

    def __str__(self) -> str:
        share = "over 99%" if self.share_beyond > 0.99 else f"about {self.share_beyond:.0%}"
        return (
            f"the posterior {'piles up at' if self.share_beyond > 0.5 else 'touches'} the prior's {self.side}"
            f" {self.parameter}, {self.bound:g}: {share} of it would lie beyond, in a wider prior"
        )


def surveyed_edges(survey: Survey, priors: Priors) -> list[Edge]:
    """Each bound that could be moved, with the survey's rough share."""
    return [
        Edge(name, side, bound, survey.share(name, side, bound)) for name, side, bound in _open_bounds(priors)
    ]


def examine_edges(model: Model, samples: Parameters, log_evidence: float, survey: Survey) -> list[Edge]:
    """The bounds that the posterior touches, or beyond which the survey saw more, each with its share."""
    inside = log_evidence + np.log(model.problem.allowed_fraction(model.rng))  # as evidences outside count
    near = [
        (edge.parameter, edge.side, edge.bound)
        for edge in surveyed_edges(survey, model.priors)
        if edge.share_beyond > WIDEN or _touches(np.log(samples[edge.parameter] / edge.bound))
    ]
    for (name, prior), side in product(constraints(model.priors).items(), ("minimum", "maximum")):
        if np.isfinite(bound := float(getattr(prior, side))) and _touches(samples[name] - bound):
            near.append((name, side, bound))
    edges = []
    for name, side, bound in near:
        log_outside, calls = _evidence_beyond(model, name, side, bound)
        edges.append(Edge(name, side, bound, float(expit(log_outside - inside)), calls))
    return edges


def widened(priors: Priors, edges: Iterable[Edge], ours: Collection[str], lightest: float) -> Priors:
    """The default priors that these edges cut short, each one step wider. It is empty if none can move.

    Args:
        ours: The parameters whose prior the user has not stated.
        lightest: The least chirp mass that the segment holds.
    """
    limits = {
        "chirp_mass": (lightest, 500.0),
        "mass_ratio": (0.05, 1.0),
        "luminosity_distance": (1.0, 1e6),
    }
    wider: Priors = {}
    for edge in edges:
        if edge.parameter in ours and edge.share_beyond > WIDEN:
            bound = float(np.clip(_stepped(edge.parameter, edge.side, edge.bound), *limits[edge.parameter]))
            if bound != edge.bound:
                prior = wider.get(edge.parameter, priors[edge.parameter])
                wider[edge.parameter] = type(prior)(**prior.get_instantiation_dict() | {edge.side: bound})
    return wider


def _open_bounds(priors: Priors) -> list[tuple[str, str, float]]:
    """Those at which the prior stops short, though physics goes on."""
    bounds = [
        (name, side, float(getattr(priors[name], side)))
        for name, side in product(_STEPS, ("minimum", "maximum"))
    ]
    return [
        (name, side, bound)
        for name, side, bound in bounds
        if not priors[name].is_fixed
        and bound > 0
        and priors[name].prob(bound) > 0
        and (name, bound) != ("mass_ratio", 1)
    ]


def _stepped(name: str, side: str, bound: float) -> float:
    further = bound * _STEPS[name] if side == "maximum" else bound / _STEPS[name]
    return min(further, 1.0) if name == "mass_ratio" else further


def _touches(offsets: np.ndarray) -> bool:
    """Whether the tenth of the posterior's span that is next to the bound holds more than a trace of it."""
    gaps = np.abs(offsets)
    return bool(np.mean(gaps < np.quantile(gaps, 0.99) / 10) > _TRACE)


def _evidence_beyond(model: Model, name: str, side: str, bound: float) -> tuple[float, int]:
    """On the scale of the prior inside, before its constraints; and the likelihood calls that it took."""
    priors, likelihood, log_scale = dict(model.priors), model.likelihood, 0.0
    if name in _STEPS:
        beyond = _continued(priors[name], bound, _stepped(name, side, bound))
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


def _continued(prior: Prior, bound: float, end: float) -> Prior:
    """The power law that the prior follows at its bound, from there to `end`."""
    inside = bound + 0.01 * prior.width * (1 if end < bound else -1)
    slope = np.log(prior.prob(bound) / prior.prob(inside)) / np.log(bound / inside)
    return PowerLaw(float(np.clip(slope, -4, 4).round(2)), *sorted([bound, end]))
