"""Do the detectors see one wave? Each test is a ratio of evidences, at the best fit's masses and spins.

For real signals, a ratio of the true hypothesis over any other falls below `x` with a chance of at most `x`.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp

from gravibert.events.checks.survey import APPROXIMANT, distance_range, time_window
from gravibert.events.search import Fit, merger_of, snr_squared, times_of
from gravibert.likelihood.aligned import Likelihood, Segment
from gravibert.likelihood.distance import DistancePhase
from gravibert.likelihood.marginal import MarginalLikelihood

_REPEATS = 16


@dataclass(frozen=True)
class Coherence:
    """The logarithm of the evidence for one wave in all detectors, over that for each other hypothesis."""

    over_alone: float  # the loudest detector holds the chirp, and the others noise
    over_unrelated: float  # each detector holds a chirp of its own
    over_inverted: np.ndarray  # by detector: its strain has the wrong sign


def coherence(segment: Segment, fit: Fit) -> Coherence:
    """Sources are spread evenly through space. One detector alone has nothing to disagree with."""
    if len(segment.detectors) == 1:
        return Coherence(0.0, 0.0, np.zeros(1))
    near, far = distance_range(segment, fit)
    distances = DistancePhase(lambda distance: (distance.clip(near, far) / far) ** 3, near, far)
    sources = {name: np.full(_REPEATS, value) for name, value in fit.source.items()}

    def log_evidence(data: Segment) -> float:
        likelihood = Likelihood(data, APPROXIMANT, fit.source["chirp_mass"], time_window(segment, fit))
        estimates, _ = MarginalLikelihood(likelihood, distances, np.random.default_rng(0))(sources)
        return float(logsumexp(estimates) - np.log(_REPEATS))

    count = len(segment.detectors)
    together, each = log_evidence(segment), [log_evidence(segment.of([row])) for row in range(count)]
    signs = (1 - 2 * np.eye(count))[: count if count > 2 else 1, :, None]  # of two, either gives the same
    inverted = np.array([log_evidence(replace(segment, strain=segment.strain * sign)) for sign in signs])
    return Coherence(together - each[fit.powers.argmax()], together - sum(each), together - inverted)


def echoes(segment: Segment, fit: Fit) -> tuple[np.ndarray, np.ndarray]:
    """The highest SNR squared of the fit's chirp in each detector's residual, and the time of that."""
    span = -merger_of(segment), segment.duration - merger_of(segment)
    powers, steps = snr_squared(segment, segment.strain - fit.signal, fit.shape[None], span)[0].max(dim=1)
    return powers.numpy(), times_of(steps.numpy(), span)
