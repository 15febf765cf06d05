"""Finds out from the ends of a series whether a filter ran forwards only, or in both directions.

Noise does not show a filter's phase, but a filter rings where it starts. A causal filter starts only at the
first sample, while a filter of zero phase also runs backwards from the last. Ringing is detected as the part
of an end that linear prediction from the rest of the series fails to foresee.
"""

from enum import Enum
from typing import NamedTuple

import numpy as np
from scipy import fft, signal

# The seconds of data from which each sample is predicted.
_MEMORY = 0.25
# The largest number of samples from which each sample is predicted.
_MOST_TERMS = 512
# The predictor is fitted to this many samples from the middle of the series for each of its terms.
_LEARNT = 32
# The seconds at each end of the series whose prediction errors are compared with those of the very end.
_COMPARED = 8.0
# The longest end that is tested for ringing, in seconds.
_END = 0.125
# The number of cosines that an end is projected on. The slowest few hold most of the ringing.
_SHAPES = 4
# The ringing of scipy's and gwpy's resamplers ends within this many samples.
_CLICK = 12
# The shortest end, in seconds, that is tested for lasting ringing. Cosines over so long an end lie below the
# frequencies of the lines that notch filters remove.
_SLOW = 1 / 16
# The standard deviations by which an end must stand out to count as ringing.
_RINGS = 6.5
# The standard deviations by which the start must stand out, if it rings alone, to show a causal filter.
_RINGS_LOUDLY = 30.0


class Phase(Enum):
    """What the ends of a series show of a filter's phase.

    Attributes:
        CAUSAL: Only the start rings, so the filter ran forwards and shifted the phase.
        ZERO: Both ends ring, so the filter ran in both directions and left the phase alone.
        UNKNOWN: The ends show neither. The series may be unfiltered, or may have been cropped.
    """

    CAUSAL = "causal"
    ZERO = "zero"
    UNKNOWN = "unknown"


class Ringing(NamedTuple):
    """How the ends of a series ring.

    Attributes:
        phase: What the ringing shows of the filter's phase.
        lasts: Whether the ringing goes on as that of a high-pass filter does, and is more than the short
            click of a resampler.
    """

    phase: Phase = Phase.UNKNOWN
    lasts: bool = False


def ringing_of(values: np.ndarray, rate: int) -> Ringing:
    """Test both ends of a series for ringing. If its ends were cropped off, the phase is unknown.

    Args:
        values: At least four seconds of strain, without gaps.
        rate: The samples in a second.
    """
    terms = min(round(_MEMORY * rate), _MOST_TERMS)
    spare = max(len(values) - _LEARNT * terms, 0) // 2
    errors = _prediction_errors(values[spare : len(values) - spare] / values.std(), terms)
    ends = [
        signal.fftconvolve(series[-round(_COMPARED * rate) :], errors, "valid")
        for series in (values[::-1], values)
    ]
    at_once = _phase(*(_surprise(white, rate, _SHAPES) for white in ends))
    later = [_surprise(white[:-_CLICK], rate, round(_SLOW * rate)) for white in ends]
    phase = Phase.CAUSAL if _phase(*later) is Phase.CAUSAL else at_once
    return Ringing(phase, phase is not Phase.UNKNOWN and max(later) > _RINGS)


def _phase(first: float, last: float) -> Phase:
    if min(first, last) > _RINGS:
        return Phase.ZERO
    return Phase.CAUSAL if first > _RINGS_LOUDLY else Phase.UNKNOWN


def _prediction_errors(values: np.ndarray, terms: int) -> np.ndarray:
    """The taps of the filter that subtracts from each sample its prediction from the `terms` before it.

    They are fitted by Burg's method, with a taper.
    """
    forward, backward, taps = values[1:], values[:-1], np.ones(1)
    taper = signal.windows.hann(len(values)) ** 2
    for term in range(terms):
        weights = taper[term // 2 :][: len(forward)]
        weighted = weights * forward
        reflection = -2 * (weighted @ backward) / (weighted @ forward + (weights * backward) @ backward)
        taps = np.append(taps, 0) + reflection * np.append(0, taps[::-1])
        forward, backward = (forward + reflection * backward)[1:], (backward + reflection * forward)[:-1]
    return taps


def _surprise(white: np.ndarray, rate: int, shortest: int) -> float:
    """How far the last samples stand out from the others, over whichever length shows it best."""
    surprises = []
    for length in shortest * 2 ** np.arange(max(int(np.log2(_END * rate / shortest)), 0) + 1):
        shapes = fft.dct(white[len(white) % length :].reshape(-1, length))[:, :_SHAPES]
        surprises.append(np.linalg.norm(shapes[-1] / np.quantile(np.abs(shapes), 0.68, axis=0)))
    return float(max(surprises))
