"""Do the detectors see one wave? Each test is a ratio of evidences, at the best fit's masses and spins.

If a hypothesis is true, its evidence over that of any other falls below `x` with a chance of at most `x`.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp

from gravibert.events.search import Fit, merger_of, snr_squared, times_of
from gravibert.events.survey import APPROXIMANT, distance_range, merger_times
from gravibert.likelihood.aligned import Likelihood, Segment
from gravibert.likelihood.distance import DistancePhase
from gravibert.likelihood.marginal import MarginalLikelihood

_REPEATS = 16  # estimates of the marginal likelihood that are averaged


@dataclass(frozen=True)
class Coherence:
    """ln B for one wave in all detectors, against three other hypotheses.

    Attributes:
        over_alone: The loudest detector holds the chirp, and the others hold noise.
        over_unrelated: Each detector holds a chirp of its own.
        over_inverted: One detector's strain has the wrong sign. There is a value for each detector, or a
            single one if there are only two.
    """

    over_alone: float
    over_unrelated: float
    over_inverted: np.ndarray


def coherence(segment: Segment, fit: Fit) -> Coherence:
    """The three ratios, for sources that are uniform in volume. With one detector, each ln B is 0."""
    if len(segment.detectors) == 1:
        return Coherence(0.0, 0.0, np.zeros(1))
    near, far = distance_range(segment, fit)
    distances = DistancePhase(lambda distance: (distance.clip(near, far) / far) ** 3, near, far)
    sources = {name: np.full(_REPEATS, value) for name, value in fit.source.items()}

    def log_evidence(data: Segment) -> float:
        likelihood = Likelihood(data, APPROXIMANT, fit.source["chirp_mass"], merger_times(segment, fit))
        estimates, _ = MarginalLikelihood(likelihood, distances, np.random.default_rng(0))(sources)
        return float(logsumexp(estimates) - np.log(_REPEATS))

    count = len(segment.detectors)
    together, each = log_evidence(segment), [log_evidence(segment.of([row])) for row in range(count)]
    signs = (1 - 2 * np.eye(count))[: count if count > 2 else 1, :, None]  # of two, one flip suffices
    inverted = np.array([log_evidence(replace(segment, strain=segment.strain * sign)) for sign in signs])
    return Coherence(together - each[fit.powers.argmax()], together - sum(each), together - inverted)


def echoes(segment: Segment, fit: Fit) -> tuple[np.ndarray, np.ndarray]:
    """The highest SNR squared of the fit's chirp in each detector's residual, and the time of that."""
    span = -merger_of(segment), segment.duration - merger_of(segment)
    powers, steps = snr_squared(segment, segment.strain - fit.signal, fit.shape[None], span)[0].max(dim=1)
    return powers.numpy(), times_of(steps.numpy(), span)
