"""A rough posterior and evidence under a prior that is far wider than any analysis's.

It owes nothing to the network or to the user's prior, so that both commands judge the same data alike.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from bilby.core.prior import LogUniform, Uniform
from scipy.special import logsumexp, softmax

from gravibert.events.checks.bursts import SNR_RANGE
from gravibert.events.model import build_model
from gravibert.events.priors.defaults import default_priors
from gravibert.events.search import RANGES, Fit, gps_of
from gravibert.flex import design
from gravibert.flex.archive import Archive
from gravibert.flex.settings import Design
from gravibert.flex.weights import resample
from gravibert.likelihood.aligned import Segment
from gravibert.physics.binaries import prior_weights
from gravibert.physics.templates import INTRINSIC, REFERENCE_DISTANCE

APPROXIMANT = "IMRPhenomD"
"""It is fast, and defined for all masses and spins."""

_DESIGN = Design(prior_calls=200, stage_calls=120, calls=800)
_NEARER, _FARTHER = 40.0, 5.0
_SAMPLES = 500
_START_SPREAD = np.array([0.03, 0.15, 0.15, 0.25])  # in the unit cube, at an SNR of 10


@dataclass(frozen=True)
class Survey:
    """`log_evidence` is ln B for a merger, under a time prior of unit density.

    `samples` have a `weight` for the default prior, continued beyond each of its bounds.
    """

    log_evidence: float
    samples: pd.DataFrame
    likelihood_calls: int

    def share(self, name: str, side: str, bound: float) -> float:
        """How much of the posterior lies beyond a `minimum` or a `maximum`."""
        beyond = self.samples[name] < bound if side == "minimum" else self.samples[name] > bound
        return float(self.samples["weight"][beyond].sum())


def time_window(segment: Segment, fit: Fit) -> tuple[float, float]:
    """GPS times that hold the fit's arrival at the geocentre, from any direction."""
    time = gps_of(segment) + fit.time
    return time - 0.04, time + 0.04


def distance_range(segment: Segment, fit: Fit) -> tuple[float, float]:
    """Distances, in Mpc, that hold the source however it is turned."""
    face_on = REFERENCE_DISTANCE * segment.optimal_snr(fit.shape[None]) / max(fit.power, 25) ** 0.5
    return face_on / _NEARER, face_on * _FARTHER


def survey(segment: Segment, fit: Fit) -> Survey:
    """Chirp mass and distance are log-uniform. Only the part of their range around the fit is sampled."""
    rng, mass = np.random.default_rng(0), fit.source["chirp_mass"]
    reach = np.exp(min(0.2 * (mass / 15) ** (5 / 3), 0.9))
    masses = np.clip([mass / reach, mass * reach], *RANGES["chirp_mass"])
    window, distances = time_window(segment, fit), distance_range(segment, fit)
    priors = default_priors(window[0]) | {
        "chirp_mass": LogUniform(*masses),
        "mass_ratio": Uniform(*RANGES["mass_ratio"]),
        "luminosity_distance": LogUniform(*distances),
        "geocent_time": Uniform(*window),
    }
    model = build_model(segment, priors, APPROXIMANT, "all", rng)
    centre = np.array([priors[name].cdf(fit.source[name]) for name in INTRINSIC])
    start = centre + _START_SPREAD * min(10 / fit.power**0.5, 1) * rng.normal(size=(200, len(centre)))
    problem, drawn = model.problem, []

    def recorded(values: np.ndarray) -> np.ndarray:
        log_likelihood, extras = problem.evaluate(values)
        drawn.append(pd.DataFrame(dict(zip(INTRINSIC, values.T, strict=True)) | extras))
        return log_likelihood

    archive = Archive(replace(problem, log_likelihood=recorded))
    design.fill(archive, _DESIGN, rng, 1 - np.abs(1 - np.abs(start)))  # reflected into the cube
    share = np.log(masses[1] / masses[0]) / np.ptp(np.log(RANGES["chirp_mass"]))
    scale = share * (window[1] - window[0]) * np.log(_NEARER * _FARTHER) / SNR_RANGE
    chosen = resample(archive.log_weights(), _SAMPLES, rng)
    rows = pd.concat(drawn).iloc[chosen]
    samples = pd.DataFrame(model.complete({name: rows[name].to_numpy() for name in rows}))
    weights = (
        prior_weights(samples["chirp_mass"], samples["mass_ratio"]) * samples["luminosity_distance"] ** 3
    )
    log_evidence = float(logsumexp(archive.log_weights()) + np.log(scale))
    return Survey(log_evidence, samples.assign(weight=softmax(np.log(weights))), archive.calls)
