"""Does the best fit leave a part of the signal behind, as a model that lacks precession would?"""

from collections.abc import Iterator

import numpy as np
from scipy.stats import chi2

from gravibert.events.checks.noise import baseband
from gravibert.events.search import Fit, delayed, merger_of
from gravibert.likelihood.aligned import Segment

TOLERATED = 0.005
"""The share of a signal's SNR squared that may be left. A search and a waveform model are no more exact."""

_BANDS = (0, 64), (0, 128), (32, 256), (64, 512)  # in Hz
_LENGTHS = 0.06, 0.12, 0.25, 0.5  # in seconds, up to just after the merger
_AFTER = 0.03  # the seconds after the merger at which the boxes end
_PARTS = 4, 8, 16, 32  # into which Allen's test divides the chirp


def residual_chance(segment: Segment, fit: Fit) -> float:
    """The least p-value among chi-squared tests of the residual.

    Each test is made twice: summed over the detectors, and on one stream to which the detectors add in phase.
    What a waveform model lacks is much the same in all detectors, so it stands out best in that stream.
    """
    white, chirps = np.array([segment.strain - fit.signal, fit.signal]) * segment.whitening
    gains = (
        delayed(segment, fit.amplitudes[:, None], fit.times - fit.time - merger_of(segment))
        * segment.whitening
    )
    gains /= np.linalg.norm(gains, axis=0) + 1e-30
    stream, chirp = np.sum(gains.conj() * [white, chirps], axis=1, keepdims=True)
    tests = [
        *_in_boxes(segment, white, fit.times),
        *_in_boxes(segment, stream, np.array([fit.time])),
        *_along_chirps(white, chirps),
        *_along_chirps(stream, chirp),
    ]
    return min(float(chi2.sf(power - TOLERATED * fit.power, freedom)) for power, freedom in tests)


def _in_boxes(segment: Segment, white: np.ndarray, times: np.ndarray) -> Iterator[tuple[float, int]]:
    """The power in boxes of time and frequency before the merger, with its degrees of freedom."""
    end = merger_of(segment) + times[:, None] + _AFTER
    for low, high in _BANDS:
        band = (low <= segment.frequencies) & (segment.frequencies < high)
        if band.sum() > 16 * segment.duration:
            power = np.abs(baseband(white[:, band])) ** 2
            before = end - np.arange(band.sum()) * segment.duration / band.sum()
            for length in _LENGTHS:
                inside = (before >= 0) & (before < length)
                yield power[inside].sum(), max(2 * inside.sum(), 1)


def _along_chirps(white: np.ndarray, chirps: np.ndarray) -> Iterator[tuple[float, int]]:
    """Allen's chi-squared: parts of a chirp that have equal power must have equal amplitudes."""
    for parts in _PARTS:
        total = 0.0
        for chirp, residual in zip(chirps, white, strict=True):
            power = np.abs(chirp) ** 2 + 1e-30
            part = np.minimum((parts * np.cumsum(power) / power.sum()).astype(int), parts - 1)
            starts = np.flatnonzero(np.diff(part, prepend=-1))
            overlaps = np.add.reduceat(chirp.conj() * residual, starts)
            total += np.sum(np.abs(overlaps) ** 2 / np.add.reduceat(power, starts))
        yield total, 2 * (parts - 1) * len(white)
