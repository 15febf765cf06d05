"""Was strain filtered, and which band did the filter spare?

A filter takes away signal and noise alike, so the noise curve does not make up for it: a waveform would be
fitted to what is left. A detector's noise is close to a sum of power laws, and so lies above each of its own
tangents in a log-log plot. Where the spectrum falls far below one, a filter has cut it.
"""

import numpy as np
from scipy import signal

_PER_OCTAVE = 4
_LOWEST = 13.0  # Hz; open data are high-passed below this
_MIDDLE = 100.0
_CERTAIN = np.log(16)  # in power. The bump in ET-D's curve leaves a gap of up to 7
_CORNER = np.log(4)
_SPARED = 0.02  # the amplitude that may be lost
_MARGINS = 1.1, 2.0  # the least and the greatest ratio between a filter's corner and the spared band
_ROLLING_OFF = -3.0  # a tangent that falls faster than this power touches the filter's own slope
_WHITE = np.log(3)  # the range of a spectrum that is flat throughout, as only simulated noise is

# The noise of today's detectors rises at least this steeply below 50 Hz, in power, as does each design curve.
_WALL, _WALL_SLOPE = 50.0, 2.0
_TODAY = 1e-48  # a PSD that they do not reach


def spared_band(values: np.ndarray, rate: int, highest: float) -> tuple[float, float]:
    """The frequencies between which a filter has left the strain as it was: 0 and infinity without one.

    Args:
        values: Strain without gaps, four seconds or more.
        rate: Samples a second.
        highest: The spectrum is examined up to this frequency, in Hz.
    """
    frequencies, level = _continuum(values, rate, highest)
    high = _low_pass(frequencies, level)
    kept = np.flatnonzero(frequencies < high)[::-1]
    return _high_pass(frequencies[kept], level[kept]), high


def _low_pass(frequencies: np.ndarray, level: np.ndarray) -> float:
    """Above the middle of the band, noise does not fall. A tangent alone may lie on a high-pass filter."""
    upper = frequencies > 0.8 * _MIDDLE
    fall = np.maximum.accumulate(level[upper]) - level[upper]
    if fall.max(initial=0) < _CERTAIN / 2:
        return np.inf
    if edges := _edges(frequencies, level, frequencies > 0.7 * _MIDDLE, steepest=1.0):
        return float(np.quantile(edges, 0.25))
    return _edge(frequencies[upper], fall) if fall.max() > 2 * _CERTAIN else np.inf


def _high_pass(frequencies: np.ndarray, level: np.ndarray) -> float:
    """The frequencies run downwards."""
    edges = _edges(frequencies, level, frequencies < 1.5 * _MIDDLE, steepest=6.0)
    return max(float(np.quantile(edges or 0, 0.75)), _edge_under_wall(frequencies, level))


def _continuum(values: np.ndarray, rate: int, highest: float) -> tuple[np.ndarray, np.ndarray]:
    """The logarithm of the PSD under its lines, in steps of a quarter octave. The window leaks 1e-13."""
    frequencies, psd = signal.welch(values, rate, ("kaiser", 18), 2 * rate, 3 * rate // 2, average="median")
    steps = round(_PER_OCTAVE * np.log2(highest / _LOWEST))
    edges = np.geomspace(_LOWEST, highest, steps + 1)
    bands = np.split(np.log(psd), np.searchsorted(frequencies, edges))[1:-1]
    return np.sqrt(edges[1:] * edges[:-1]), np.array([np.quantile(band, 0.35) for band in bands])


def _edges(frequencies: np.ndarray, level: np.ndarray, anchors: np.ndarray, steepest: float) -> list[float]:
    """The edge of the spared band, by each tangent that the spectrum falls far below.

    The arrays run towards the end of the spectrum that is examined. A tangent is fitted over the octave that
    ends at one of the `anchors`, and rises towards that end by no more than the power `steepest`.
    """
    x, edges = np.abs(np.log(frequencies / frequencies[0])), []
    for anchor in np.flatnonzero(anchors[_PER_OCTAVE:-1]) + _PER_OCTAVE:
        octave = slice(anchor - _PER_OCTAVE, anchor + 1)
        slope = min(float(np.median(np.diff(level[octave]) / np.diff(x[octave]))), steepest)
        tangent = np.median(level[octave] - slope * x[octave]) + slope * x
        gap = np.where(x > x[anchor], tangent - level, 0)
        if gap.max() > _CERTAIN and slope > _ROLLING_OFF:
            edges.append(_edge(frequencies, gap))
    return edges


def _edge_under_wall(frequencies: np.ndarray, level: np.ndarray) -> float:
    """Steep noise can hide a high-pass filter from the tangents, but not from the least that noise rises."""
    if np.ptp(level) < _WHITE or level[frequencies < 2 * _MIDDLE].min() < np.log(_TODAY):
        return 0.0
    foot = level[(frequencies > 0.8 * _WALL) & (frequencies < 1.5 * _WALL)].min(initial=0)
    gap = np.where(frequencies < _WALL, foot + _WALL_SLOPE * np.log(_WALL / frequencies) - level, 0)
    return _edge(frequencies, np.where(gap > 0, gap + _CORNER, 0)) if gap.max() > np.log(1.5) else 0.0


def _edge(frequencies: np.ndarray, gap: np.ndarray) -> float:
    """Where a Butterworth filter that leaves this gap begins to act."""
    x, reached = np.log(frequencies), np.maximum.accumulate(gap) + 1e-9 * np.arange(len(gap))
    corner, deep = np.interp([_CORNER, 2 * _CORNER], reached, x)  # gains of 1/2 and 1/4
    margin = np.log(1 / _SPARED) / np.log(3) * abs(deep - corner) if reached[-1] > 2 * _CORNER else np.inf
    return float(np.exp(corner + np.sign(x[0] - x[-1]) * np.clip(margin, *np.log(_MARGINS))))
