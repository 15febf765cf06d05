"""Which way did a filter run? Noise does not show a filter's phase, but the ends of the series do.

A filter rings where it starts. One that is causal starts at the first sample only, while one of zero phase
also runs backwards from the last. Ringing is what the rest of the series fails to predict.
"""

from enum import Enum
from typing import NamedTuple

import numpy as np
from scipy import fft, signal

_MEMORY, _MOST_TERMS = 0.25, 512  # of the prediction: in seconds, and in samples
_LEARNT, _COMPARED = 32, 8.0  # the data that it is fitted to, in memories; and judged on, in seconds
_END = 0.125  # seconds
_SHAPES = 4  # the slowest cosines over an end, which hold most of the ringing
_CLICK = 12  # samples, within which the ringing of scipy's and gwpy's resamplers ends
_SLOW = 1 / 16  # seconds; the cosines over so long an end lie below the lines that notches take out
_RINGS, _RINGS_LOUDLY = 6.5, 30.0  # in standard deviations


class Phase(Enum):
    """What the ends of a series say of the filter, if any, that it has been through."""

    CAUSAL = "causal"
    ZERO = "zero"
    UNKNOWN = "unknown"


class Ringing(NamedTuple):
    """`lasts` says that it goes on as a high-pass filter's does, and is not just the click of a resampler."""

    phase: Phase = Phase.UNKNOWN
    lasts: bool = False


def ringing_of(values: np.ndarray, rate: int) -> Ringing:
    """For strain without gaps, of four seconds or more. Once its ends are cropped, the phase is unknown."""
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
    """The filter that takes from each sample what those before it foretell, by Burg's method with a taper."""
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
