"""Why the network's answer should not be believed. It answers whatever it is shown, so the data must agree.

Each margin is a difference in SNR squared, which is twice one in ln L.
"""

import numpy as np
from scipy.special import logsumexp

from gravibert.data.window import MERGER
from gravibert.events.filtering import Filters, Fit
from gravibert.parameters import BOUNDS
from gravibert.physics.detectors import EARTH_RADIUS_SECONDS
from gravibert.physics.distance import DistancePhase
from gravibert.physics.likelihood import Likelihood, Segment
from gravibert.physics.marginal import MarginalLikelihood

_LATEST = BOUNDS["geocent_time"][1] + EARTH_RADIUS_SECONDS
WINDOW = -_LATEST, _LATEST
"""When a merger inside the prior can reach a detector, in seconds from `gps`."""
SURROUNDINGS = -0.3, 1.0
"""Where a merger can be, and still leave a trace in the window."""

_BEYOND = 8.0  # odds of 50 to 1, as for a posterior that piles up in `infer`
_MISSED = 25.0  # inside the prior, the best of a few samples may lie this far below the very best
_WAVELET = 15.0
_LEFT_OVER = 6.5**2

CONTRADICTED, CONFIRMED = np.log(0.01), np.log(5)
"""Bounds on `support`. A real signal's Bayes factor falls below x with a chance of at most x."""


def rival(answer: Fit, other: Fit) -> str | None:
    """What the best fit of a much wider search says against the answer's."""
    gain, mass, (low, high) = other.power - answer.power, other.source["chirp_mass"], BOUNDS["chirp_mass"]
    snrs = f"SNR {other.power**0.5:.1f}, against {answer.power**0.5:.1f}"
    if gain > _BEYOND and abs(other.time) > _LATEST:
        return f"something louder lies at gps {other.time:+.2f} s, outside gps ± 0.1 s ({snrs}); check gps"
    if gain > _BEYOND and not low <= mass <= high:
        return (
            f"the signal is out of range: a {'lighter' if mass < low else 'heavier'} binary, with a chirp"
            f" mass outside {low} to {high}, fits better ({snrs}); use infer with a wider prior"
        )
    if gain > min(_BEYOND + 0.05 * other.power, _MISSED):
        return f"the network's answer fits the data poorly: a matched filter finds {snrs}; use infer"
    return None


def at_bound(answer: Fit, other: Fit) -> bool:
    """Whether a chirp mass outside the prior fits at least as well."""
    low, high = BOUNDS["chirp_mass"]
    return other.power > answer.power and not low <= other.source["chirp_mass"] <= high


def glitch(filters: Filters, answer: Fit) -> str | None:
    """A wavelet that fits one detector better than the chirp does, or that is left once the chirp is gone."""
    strain = filters.segment.strain
    before, after = (filters.wavelet_powers(each, WINDOW) for each in (strain, strain - answer.signal))
    found = (before > np.maximum(answer.powers + _WAVELET, _LEFT_OVER)) | (after > _LEFT_OVER)
    if not found.any():
        return None
    return (
        f"{filters.segment.detectors[found.argmax()]} holds a glitch: a burst that no chirp in range explains"
    )


def support(segment: Segment, answer: Fit, approximant: str) -> float:
    """ln B of the other detectors' data for the signal, given what the loudest one saw."""
    if len(segment.detectors) == 1:
        return 0.0
    alone = segment.of([int(answer.powers.argmax())])
    return _log_evidence(segment, answer, approximant) - _log_evidence(alone, answer, approximant)


def _log_evidence(segment: Segment, fit: Fit, approximant: str) -> float:
    """Of the fit's masses and spins, near its time, over all directions and distances."""
    time, (near, far), repeats = segment.start_time + MERGER + fit.time, BOUNDS["luminosity_distance"], 16
    window = time - 1.5 * EARTH_RADIUS_SECONDS, time + 1.5 * EARTH_RADIUS_SECONDS
    marginal = MarginalLikelihood(
        Likelihood(segment, approximant, fit.source["chirp_mass"], window),
        DistancePhase(lambda distance: (distance.clip(near, far) / far) ** 3, near, far),
        np.random.default_rng(0),
    )
    estimates, _ = marginal({name: np.full(repeats, value) for name, value in fit.source.items()})
    return float(logsumexp(estimates) - np.log(repeats))
