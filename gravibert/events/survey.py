"""A rough posterior and evidence under a prior that is far wider than that of any analysis.

It depends on neither the network nor the user's prior, so both commands judge the same data alike.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from bilby.core.prior import LogUniform, Uniform
from scipy.special import logsumexp, softmax

from gravibert.events.parametrisation import parametrise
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
"""The survey's waveform model. It is fast, and defined for all masses and spins."""
SNR_RANGE = np.log(10)
"""Signals and glitches alike are taken to be log-uniform in SNR, over this range of its logarithm."""

_DESIGN = Design(prior_calls=200, stage_calls=120, calls=800)
_NEARER = 40.0  # the source may be this many times nearer than if it were face-on and overhead
_FARTHER = 5.0  # or this many times farther
_SAMPLES = 500
_START_SPREAD = np.array([0.03, 0.15, 0.15, 0.25])  # in the unit cube, at an SNR of 10


@dataclass(frozen=True)
class Survey:
    """Where the source lies, whatever the prior.

    Attributes:
        log_evidence: ln B for a merger against noise, under a time prior of unit density.
        samples: Posterior samples. Their `weight` turns the prior into the default one without its bounds.
        likelihood_calls: What the survey cost.
    """

    log_evidence: float
    samples: pd.DataFrame
    likelihood_calls: int

    def share(self, name: str, side: str, bound: float) -> float:
        """The share of the posterior that lies beyond a bound.

        Args:
            name: The parameter.
            side: `minimum` or `maximum`.
            bound: The value of that bound.
        """
        beyond = self.samples[name] < bound if side == "minimum" else self.samples[name] > bound
        return float(self.samples["weight"][beyond].sum())


def merger_times(segment: Segment, fit: Fit) -> tuple[float, float]:
    """The range of GPS times in which the fit's wave passed the geocentre, whatever its direction."""
    time = gps_of(segment) + fit.time
    return time - 0.04, time + 0.04


def distance_range(segment: Segment, fit: Fit) -> tuple[float, float]:
    """The range of distances, in Mpc, that holds the source whatever its orientation."""
    face_on = REFERENCE_DISTANCE * segment.optimal_snr(fit.shape[None]) / max(fit.power, 25) ** 0.5
    return face_on / _NEARER, face_on * _FARTHER


def survey(segment: Segment, fit: Fit) -> Survey:
    """Importance-sample the neighbourhood of a fit, with a budget of 800 likelihood calls.

    The prior is log-uniform in chirp mass and distance. Only the part of it around the fit is sampled, and
    the evidence is scaled by that part's share of the whole.
    """
    rng, mass = np.random.default_rng(0), fit.source["chirp_mass"]
    reach = np.exp(min(0.2 * (mass / 15) ** (5 / 3), 0.9))
    masses = np.clip([mass / reach, mass * reach], *RANGES["chirp_mass"])
    times, distances = merger_times(segment, fit), distance_range(segment, fit)
    priors = default_priors(times[0]) | {
        "chirp_mass": LogUniform(*masses),
        "mass_ratio": Uniform(*RANGES["mass_ratio"]),
        "chi_1": Uniform(*RANGES["chi_1"]),
        "chi_2": Uniform(*RANGES["chi_2"]),
        "luminosity_distance": LogUniform(*distances),
        "geocent_time": Uniform(*times),
    }
    parametrisation = parametrise(segment, priors, APPROXIMANT, "all", rng)
    centre = np.array([priors[name].cdf(fit.source[name]) for name in INTRINSIC])
    start = centre + _START_SPREAD * min(10 / fit.power**0.5, 1) * rng.normal(size=(200, len(centre)))
    problem, drawn = parametrisation.problem, []

    def recorded(values: np.ndarray) -> np.ndarray:
        log_likelihood, extras = problem.evaluate(values)
        drawn.append(pd.DataFrame(dict(zip(INTRINSIC, values.T, strict=True)) | extras))
        return log_likelihood

    archive = Archive(replace(problem, log_likelihood=recorded))
    design.fill(archive, _DESIGN, rng, 1 - np.abs(1 - np.abs(start)))  # reflected into the cube
    share = np.log(masses[1] / masses[0]) / np.ptp(np.log(RANGES["chirp_mass"]))
    scale = share * (times[1] - times[0]) * np.log(_NEARER * _FARTHER) / SNR_RANGE
    chosen = resample(archive.log_weights(), _SAMPLES, rng)
    rows = pd.concat(drawn).iloc[chosen]
    samples = pd.DataFrame(parametrisation.complete({name: rows[name].to_numpy() for name in rows}))
    weights = (
        prior_weights(samples["chirp_mass"], samples["mass_ratio"]) * samples["luminosity_distance"] ** 3
    )
    log_evidence = float(logsumexp(archive.log_weights()) + np.log(scale))
    return Survey(log_evidence, samples.assign(weight=softmax(np.log(weights))), archive.calls)
