"""Is the source outside the prior? Look beyond a bound that the posterior touches, and move a default one."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import product

import numpy as np
from bilby.core.prior import Constraint, PowerLaw, Prior
from scipy.special import expit

from gravibert.events.parametrisation import Parametrisation, parametrise
from gravibert.events.priors.defaults import Priors, constraints
from gravibert.events.survey import Survey
from gravibert.flex.design import rough_log_evidence
from gravibert.physics.parameters import PILED_UP
from gravibert.physics.templates import Parameters

WIDEN = 0.2
"""A default bound is moved if more than this share of the posterior lies beyond it."""

_TRACE = 0.02
"""A posterior touches a bound if more than this share of it lies there or beyond."""
_SLIVER = 0.01
"""A constraint that cuts off less of the prior than this is not looked beyond."""
_STEPS = {"chirp_mass": 2.0, "mass_ratio": 2.5, "luminosity_distance": 4.0}
"""The factor by which each prior is continued."""


@dataclass(frozen=True)
class Edge:
    """A bound of the prior, and how much of the posterior it cuts off.

    Attributes:
        parameter: The name of the prior or constraint.
        side: `minimum` or `maximum`.
        bound: Its value.
        share_beyond: `Z_out / (Z_in + Z_out)`, where `Z_out` is the evidence of the prior's continuation.
        likelihood_calls: What it cost to find that share.
    """

    parameter: str
    side: str
    bound: float
    share_beyond: float
    likelihood_calls: int = 0

    @property
    def touched(self) -> bool:
        """Whether enough lies beyond the bound to deserve a note."""
        return self.share_beyond > _TRACE

    @property
    def piled_up(self) -> bool:
        """Whether so much lies beyond the bound that what is left inside is no answer."""
        return self.share_beyond > PILED_UP

    def __str__(self) -> str:
        share = "over 99%" if self.share_beyond > 0.99 else f"about {self.share_beyond:.0%}"
        return (
            f"the posterior {'piles up at' if self.share_beyond > 0.5 else 'touches'} the prior's {self.side}"
            f" {self.parameter}, {self.bound:g}: {share} of it would lie beyond, in a wider prior"
        )


def surveyed_edges(survey: Survey, priors: Priors) -> list[Edge]:
    """Each bound beyond which a source could lie, with the survey's rough share."""
    return [
        Edge(name, side, bound, survey.share(name, side, bound)) for name, side, bound in _open_bounds(priors)
    ]


def examine_edges(
    parametrisation: Parametrisation, samples: Parameters, log_evidence: float, survey: Survey
) -> list[Edge]:
    """Measure the share beyond each bound that the posterior touches, or beyond which the survey saw much.

    Args:
        parametrisation: The likelihood and the prior that were sampled.
        samples: The posterior under that prior.
        log_evidence: Its ln B.
        survey: The rough posterior without bounds.
    """
    # FLEX divides by the share of the prior that the constraints allow. The evidences outside do not.
    inside = log_evidence + np.log(parametrisation.problem.allowed_fraction(parametrisation.rng))
    near = [
        (edge.parameter, edge.side, edge.bound)
        for edge in surveyed_edges(survey, parametrisation.priors)
        if edge.share_beyond > WIDEN or _touches(np.log(samples[edge.parameter] / edge.bound))
    ]
    for (name, prior), side in product(constraints(parametrisation.priors).items(), ("minimum", "maximum")):
        if np.isfinite(bound := float(getattr(prior, side))) and _touches(samples[name] - bound):
            near.append((name, side, bound))
    edges = []
    for name, side, bound in near:
        log_outside, calls = _evidence_beyond(parametrisation, name, side, bound)
        edges.append(Edge(name, side, bound, float(expit(log_outside - inside)), calls))
    return edges


def widened(priors: Priors, edges: Iterable[Edge], movable: Collection[str], lightest: float) -> Priors:
    """The default priors that these edges cut short, each one step wider. It is empty if none can move.

    Args:
        priors: The priors so far.
        edges: Their bounds, with the share of the posterior beyond each.
        movable: The parameters whose prior the user has not stated.
        lightest: The least chirp mass that the segment holds.
    """
    limits = {
        "chirp_mass": (lightest, 500.0),
        "mass_ratio": (0.05, 1.0),
        "luminosity_distance": (1.0, 1e6),
    }
    wider: Priors = {}
    for edge in edges:
        if edge.parameter in movable and edge.share_beyond > WIDEN:
            bound = float(np.clip(_stepped(edge.parameter, edge.side, edge.bound), *limits[edge.parameter]))
            if bound != edge.bound:
                prior = wider.get(edge.parameter, priors[edge.parameter])
                wider[edge.parameter] = type(prior)(**prior.get_instantiation_dict() | {edge.side: bound})
    return wider


def _open_bounds(priors: Priors) -> list[tuple[str, str, float]]:
    """The bounds at which the prior stops although a source could lie beyond them."""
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


def _evidence_beyond(
    parametrisation: Parametrisation, name: str, side: str, bound: float
) -> tuple[float, int]:
    """The log evidence of the prior's continuation beyond a bound, and the likelihood calls that it took.

    The continuation is normalised as the prior inside is before its constraints are applied.
    """
    priors, likelihood, log_scale = dict(parametrisation.priors), parametrisation.likelihood, 0.0
    if name in _STEPS:
        beyond = _continued(priors[name], bound, _stepped(name, side, bound))
        log_scale = np.log(priors[name].prob(bound) / beyond.prob(bound))
        if name == "chirp_mass":  # constraints on the masses would end it again at once
            priors = {key: prior for key, prior in priors.items() if key not in constraints(priors)}
    else:
        beyond = Constraint(bound, np.inf) if side == "maximum" else Constraint(-np.inf, bound)
    approximant = likelihood.templates.approximant
    outside = parametrise(
        likelihood.segment, priors | {name: beyond}, approximant, "all", parametrisation.rng
    ).problem
    if outside.allowed_fraction(parametrisation.rng) < _SLIVER:
        return -np.inf, 0
    log_evidence, calls = rough_log_evidence(outside, parametrisation.rng)
    return log_evidence + log_scale, calls


def _continued(prior: Prior, bound: float, end: float) -> Prior:
    """The power law that the prior follows at its bound, from there to `end`."""
    inside = bound + 0.01 * prior.width * (1 if end < bound else -1)
    slope = np.log(prior.prob(bound) / prior.prob(inside)) / np.log(bound / inside)
    return PowerLaw(float(np.clip(slope, -4, 4).round(2)), *sorted([bound, end]))
