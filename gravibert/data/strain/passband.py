"""Finds out from its spectrum whether strain was filtered, and which band the filter left untouched.

A filter removes signal and noise alike, so the noise curve does not make up for it: an unfiltered waveform
would be fitted to a filtered signal. A detector's noise is close to a sum of power laws, which rises towards
both ends of the band. Where the spectrum falls instead, it is fitted as such a sum times the mildest
Butterworth filter that explains it.

Levels and their ratios are in power throughout, unless a comment says otherwise.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import ndimage, signal
from scipy.optimize import nnls
from scipy.special import eval_chebyt

from gravibert.data.strain.stretches import stretches_of

# The window of the periodograms. It leaks only 1e-13 of the power to distant frequencies.
_WINDOW = "kaiser", 18
# The spectrum is summarised in this many steps for each octave.
_PER_OCTAVE = 8
# The lowest frequency that is examined, in Hz.
_LOWEST = 4.0
# The frequency in Hz below which open data have been high-passed before their release.
_CALIBRATED = 10.0
# A frequency in Hz near the detectors' best. The corner of a high-pass filter is looked for below it.
_MIDDLE = 150.0
# A peak that is narrower than this many steps is a line, and such a dip is a notch.
_FEATURE = 5

# A spectrum that falls by this factor towards an end of the band has been filtered. The resonances of a
# detuned interferometer make it fall by a factor of up to 5.
_FALL = 10.0
# The factor by which a notch lies below its surroundings.
_NOTCH = 10.0
# Simulated noise ends by dropping by at least this factor within 1.5 Hz.
_CLIFF = 1e8
# Only a future detector has a PSD below this, in 1/Hz.
_FUTURE = 1e-24**2
# Each of today's detectors has a PSD below this at its best frequency.
_POOR = 2e-22**2
# Each of today's detectors has a PSD above this somewhere below 10 Hz.
_RUMBLE = 1e-20**2
# The fit follows a filter down to this fraction of the spectrum's level in mid-band. Further down, rounding
# errors and ripple take over.
_DEPTH = 1e-6
# A PSD that is lower than any detector will reach.
_SILENT = 1e-26**2

# The powers of frequency whose sum models the PSD before any filter.
_POWERS = np.array([-20, -12, -8, -5, -3, -1, 0, 1, 2])
# The orders of the Butterworth filters that are tried.
_ORDERS = (1, 2, 3, 4, 6, 8, 12, 24)
# The orders of the Chebyshev filters that are tried.
_RIPPLED = (3, 4, 5)
# The squared ripple factor of those Chebyshev filters. It gives 2 dB, as in gwpy's default filters.
_RIPPLE = 10**0.2 - 1
# Steep noise hides the ripple of a Chebyshev high-pass filter, which then looks like a Butterworth filter of
# at least this order.
_STEEP = 6
# The number of corner frequencies that are tried on each side.
_CORNERS = 40
# The lower side of the band, and the sign of a high-pass filter's order.
_BELOW = -1
# The upper side of the band, and the sign of a low-pass filter's order.
_ABOVE = 1
# A frequency counts as untouched if the filter leaves this fraction of its amplitude.
_SPARED = 0.98
# The misfit that a filter must remove for each factor of e by which it narrows the band.
_THRIFT = 0.1


@dataclass(frozen=True)
class Passband:
    """The frequencies, in Hz, at which strain is as it was recorded.

    Attributes:
        low: Where a high-pass filter stops acting, or where simulated noise begins.
        high: Where a low-pass filter begins to act.
        notches: The ranges that were taken out in between.
        high_passed: Whether `low` is due to a filter that rolls off, and so may have a phase.
        may_ripple: Whether a Chebyshev filter fits too, whose passband is not flat.
    """

    low: float = 0.0
    high: float = np.inf
    notches: tuple[tuple[float, float], ...] = ()
    high_passed: bool = False
    may_ripple: bool = False

    def holds(self, frequencies: np.ndarray) -> np.ndarray:
        """Whether each of these frequencies lies between `low` and `high`, and in no notch."""
        inside = (self.low <= frequencies) & (frequencies <= self.high)
        for start, end in self.notches:
            inside &= (frequencies < start) | (end < frequencies)
        return inside


def passband_of(values: np.ndarray, rate: int, highest: float) -> Passband:
    """Find the band in which strain has not been filtered.

    Args:
        values: At least four seconds of strain, without gaps.
        rate: The samples in a second.
        highest: The frequency in Hz up to which the spectrum is examined.
    """
    cuts, level = _spectrum(values, rate, highest, np.median)
    frequencies, cliff = np.sqrt(cuts[1:] * cuts[:-1]), _cliff(values, rate)
    # Opening removes the spectrum's lines, and closing then fills its notches.
    smooth = _flattened(level, ndimage.grey_opening)
    filled = _flattened(smooth, ndimage.grey_closing)
    usable = cuts[:-1] > max(cliff, _CALIBRATED)
    notched = ndimage.binary_dilation(usable & (filled > _NOTCH * smooth) & (frequencies > 2 * _CALIBRATED))
    notches = cuts[stretches_of(notched)]

    high_passed = (
        _falls(filled[usable & (frequencies < 2 * _MIDDLE)][::-1])
        or _lacks_wall(frequencies[usable], filled[usable])
        or (not cliff and _lacks_rumble(frequencies, level))
    )
    low_passed = _falls(filled[usable & (frequencies > _MIDDLE / 2)])
    usable &= ~notched
    sides = [_BELOW] * high_passed + [_ABOVE] * low_passed
    fitted, ripples = _fitted(frequencies[usable], level[usable], rate, sides)
    low = fitted[_BELOW].edge if high_passed else 0.0
    high = fitted[_ABOVE].edge if low_passed else np.inf
    steep = high_passed and bool(np.mean([abs(each.order) for each in fitted.values()]) >= _STEEP)
    return Passband(max(low, cliff), high, tuple(map(tuple, notches.tolist())), high_passed, steep or ripples)


def is_noiseless(values: np.ndarray, rate: int, highest: float) -> bool:
    """Whether the strain is silent at times, as a simulated signal without noise is and no detector is.

    Args:
        values: Strain without gaps.
        rate: The samples in a second.
        highest: The frequency in Hz up to which the spectrum is examined.
    """
    cuts, level = _spectrum(values, rate, highest, np.min)
    return bool(np.quantile(level[cuts[:-1] > 3 * _CALIBRATED], 0.95) < _SILENT)


def _spectrum(
    values: np.ndarray, rate: int, highest: float, over_time: Callable[..., np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Summarise the spectrum in steps of equal width in the logarithm of frequency.

    `over_time` combines the periodograms of the stretches, as `np.median` or `np.min` does.

    Returns:
        The frequencies at the edges of the steps, and a low quantile of the PSD within each step, which
            ignores its lines.
    """
    frequencies, _, stretches = signal.spectrogram(values, rate, _WINDOW, 2 * rate, 3 * rate // 2)
    wanted = np.geomspace(_LOWEST, highest, round(_PER_OCTAVE * np.log2(highest / _LOWEST)) + 1)
    cuts = np.unique(np.searchsorted(frequencies, wanted))
    steps = np.split(over_time(stretches, axis=1) + 1e-100, cuts)[1:-1]
    return frequencies[cuts] - frequencies[1] / 2, np.array([np.quantile(step, 0.35) for step in steps])


def _flattened(level: np.ndarray, operation: Callable[..., np.ndarray]) -> np.ndarray:
    return operation(np.pad(level, _FEATURE, "edge"), _FEATURE)[_FEATURE:-_FEATURE]


def _cliff(values: np.ndarray, rate: int) -> float:
    """The frequency at which simulated noise begins more abruptly than any filter allows, or 0 if none."""
    frequencies, psd = signal.welch(
        values, rate, _WINDOW, 4 * rate, 3 * rate, detrend=False, average="median"
    )
    for index in np.flatnonzero((frequencies >= _LOWEST) & (frequencies < _MIDDLE))[::-1]:
        foot, brink, plateau = psd[index - 6 : index - 3], psd[index : index + 3], psd[index : index + 16]
        if brink.mean() > max(_CLIFF * foot.mean(), np.median(plateau) / 4):
            return float(frequencies[np.argmax(psd > np.median(plateau) / 10)])
    return 0.0


def _falls(level: np.ndarray) -> bool:
    """Whether the level falls by `_FALL` along the array, once it is capped at `_POOR`.

    The cap excuses GEO600, whose noise does fall, but is still above `_POOR` where it stops falling.
    """
    level = np.minimum(level, _POOR)
    return bool(np.any(np.maximum.accumulate(level) > _FALL * level))


def _lacks_wall(frequencies: np.ndarray, level: np.ndarray) -> bool:
    """Whether the noise fails to rise from 60 Hz down to 22 Hz, as that of today's detectors does.

    White noise and the noise of a future detector are excused.
    """
    lower = level[frequencies < _MIDDLE]
    if frequencies[0] > 23 or lower.max() < _FUTURE or lower.max() < _FALL * lower.min():
        return False
    wall, foot = np.interp([22, 60], frequencies, level)
    return bool(wall < foot and foot > _FUTURE)


def _lacks_rumble(frequencies: np.ndarray, level: np.ndarray) -> bool:
    """Whether the spectrum rolls off below the band without first rising as a real detector's does."""
    rolls_off = level[frequencies < 2 * _CALIBRATED].max() > _FALL**2 * level[0]
    return bool(rolls_off and level[frequencies < _CALIBRATED].max() < _RUMBLE)


class _Filter(NamedTuple):
    """A digital Butterworth filter, or a Chebyshev one that ripples, run forwards and backwards.

    A negative order makes it a high-pass.
    """

    corner: float
    order: int
    rate: int
    ripples: bool = False

    def power(self, frequencies: np.ndarray) -> np.ndarray:
        """The fraction of the power that the filter passes at these frequencies."""
        ratio = np.tan(np.pi * frequencies / self.rate) / np.tan(np.pi * self.corner / self.rate)
        if self.ripples:
            return (1 + _RIPPLE * eval_chebyt(self.order, ratio) ** 2) ** -2
        return (1 + ratio ** (2 * self.order)) ** -2

    @property
    def edge(self) -> float:
        """The frequency at which the filter passes `_SPARED` of the amplitude, apart from any ripple."""
        if self.ripples:
            return self.corner
        ratio = (1 / _SPARED - 1) ** (0.5 / self.order)
        return float(np.arctan(ratio * np.tan(np.pi * self.corner / self.rate)) * self.rate / np.pi)


def _fitted(
    frequencies: np.ndarray, level: np.ndarray, rate: int, sides: list[int]
) -> tuple[dict[int, _Filter], bool]:
    """The best Butterworth filter on each side, and whether a Chebyshev low-pass filter fits better.

    The sides are fitted in turn, each with the filter of the other held fixed.
    """
    middle = np.argmax(level * (np.abs(np.log(frequencies / _MIDDLE)) < 1.2))
    deep = np.cumsum(level < _DEPTH * level[middle])
    kept = (deep >= deep[middle]) & (deep <= deep[middle] + 1)
    frequencies, level = frequencies[kept], level[kept]
    laws = (frequencies[:, None] / _MIDDLE) ** _POWERS / level[:, None]

    def cost(trial: _Filter, held: list[_Filter]) -> float:
        model = laws * np.prod([each.power(frequencies) for each in (trial, *held)], axis=0)[:, None]
        misfit = nnls(model / np.linalg.norm(model, axis=0), np.ones(len(level)), maxiter=300)[1] ** 2
        return misfit - _THRIFT * np.sign(trial.order) * np.log(trial.edge)

    fitted, ripples = dict[int, _Filter](), False
    for side in sides * len(sides):
        held = [each for other, each in fitted.items() if other != side]
        first, last = (_CALIBRATED, _MIDDLE) if side == _BELOW else (_MIDDLE / 2, frequencies[-1])
        corners = np.geomspace(first, last, _CORNERS)
        trials = [_Filter(corner, side * order, rate) for corner, order in product(corners, _ORDERS)]
        fitted[side] = min(trials, key=partial(cost, held=held))
        if side == _ABOVE:
            trials = [_Filter(corner, order, rate, True) for corner, order in product(corners, _RIPPLED)]
            ripples = bool(min(cost(trial, held) for trial in trials) < cost(fitted[side], held))
    return fitted, ripples
