"""Was strain filtered, and which band did the filter spare?

A filter takes away signal and noise alike, so the noise curve does not make up for it: a waveform would be
fitted to what is left. A detector's noise is close to a sum of power laws, which grows towards both ends of
the band. Where the spectrum falls instead, it is fitted as such a sum times the mildest Butterworth filter
that will do.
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

_WINDOW = "kaiser", 18  # it leaks 1e-13
_PER_OCTAVE = 8
_LOWEST, _CALIBRATED, _MIDDLE = 4.0, 10.0, 150.0  # Hz; open data are high-passed below the second
_FEATURE = 5  # steps; a peak that is narrower is a line, and a dip is a notch

# These are all in power. The resonances of detuned interferometers make a spectrum fall by up to 5.
_FALL, _NOTCH = 10.0, 10.0
_CLIFF = 1e8  # simulated noise ends by this factor within 1.5 Hz
_FUTURE, _POOR = 1e-24**2, 2e-22**2  # the best PSDs of today's detectors lie between these
_RUMBLE = 1e-20**2  # the PSD that today's detectors exceed, somewhere below 10 Hz
_DEPTH = 1e-6  # of the spectrum at the filter's corner; further down, rounding and ripple take over
_SILENT = 1e-26**2  # a PSD that no detector will reach

_POWERS = np.array([-20, -12, -8, -5, -3, -1, 0, 1, 2])  # of frequency, in a PSD
_ORDERS, _RIPPLED = (1, 2, 3, 4, 6, 8, 12, 24), (3, 4, 5)
_RIPPLE = 10**0.2 - 1  # 2 dB, as in gwpy's default filters
_STEEP = 6  # steep noise hides the ripple of a high-pass, which is then fitted with at least this order
_CORNERS = 40
_BELOW, _ABOVE = -1, 1
_SPARED = 0.98  # of the amplitude
_THRIFT = 0.1  # the misfit that a filter must remove for each e-fold of the band that it takes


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
        inside = (self.low <= frequencies) & (frequencies <= self.high)
        for start, end in self.notches:
            inside &= (frequencies < start) | (end < frequencies)
        return inside


def passband_of(values: np.ndarray, rate: int, highest: float) -> Passband:
    """For strain without gaps, of four seconds or more. Its spectrum is examined up to `highest` Hz."""
    cuts, level = _spectrum(values, rate, highest, np.median)
    frequencies, cliff = np.sqrt(cuts[1:] * cuts[:-1]), _cliff(values, rate)
    smooth = _flattened(level, ndimage.grey_opening)  # without its lines
    filled = _flattened(smooth, ndimage.grey_closing)  # and without its notches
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
    """Whether the strain falls silent at times, as a simulated signal does and no detector."""
    cuts, level = _spectrum(values, rate, highest, np.min)
    return bool(np.quantile(level[cuts[:-1] > 3 * _CALIBRATED], 0.95) < _SILENT)


def _spectrum(
    values: np.ndarray, rate: int, highest: float, over_time: Callable[..., np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The frequencies that part the spectrum into steps, and the PSD between the lines of each step."""
    frequencies, _, stretches = signal.spectrogram(values, rate, _WINDOW, 2 * rate, 3 * rate // 2)
    wanted = np.geomspace(_LOWEST, highest, round(_PER_OCTAVE * np.log2(highest / _LOWEST)) + 1)
    cuts = np.unique(np.searchsorted(frequencies, wanted))
    steps = np.split(over_time(stretches, axis=1) + 1e-100, cuts)[1:-1]
    return frequencies[cuts] - frequencies[1] / 2, np.array([np.quantile(step, 0.35) for step in steps])


def _flattened(level: np.ndarray, operation: Callable[..., np.ndarray]) -> np.ndarray:
    return operation(np.pad(level, _FEATURE, "edge"), _FEATURE)[_FEATURE:-_FEATURE]


def _cliff(values: np.ndarray, rate: int) -> float:
    """The frequency at which simulated noise begins, more abruptly than a filter lets it; or else 0."""
    frequencies, psd = signal.welch(
        values, rate, _WINDOW, 4 * rate, 3 * rate, detrend=False, average="median"
    )
    for index in np.flatnonzero((frequencies >= _LOWEST) & (frequencies < _MIDDLE))[::-1]:
        foot, brink, plateau = psd[index - 6 : index - 3], psd[index : index + 3], psd[index : index + 16]
        if brink.mean() > max(_CLIFF * foot.mean(), np.median(plateau) / 4):
            return float(frequencies[np.argmax(psd > np.median(plateau) / 10)])
    return 0.0


def _falls(level: np.ndarray) -> bool:
    """Whether the level falls along the array. GEO600's does, but it is still above `_POOR` when it stops."""
    level = np.minimum(level, _POOR)
    return bool(np.any(np.maximum.accumulate(level) > _FALL * level))


def _lacks_wall(frequencies: np.ndarray, level: np.ndarray) -> bool:
    """Whether noise that is not white, and not of a future detector, fails to rise from 60 to 22 Hz."""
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
        ratio = np.tan(np.pi * frequencies / self.rate) / np.tan(np.pi * self.corner / self.rate)
        if self.ripples:
            return (1 + _RIPPLE * eval_chebyt(self.order, ratio) ** 2) ** -2
        return (1 + ratio ** (2 * self.order)) ** -2

    @property
    def edge(self) -> float:
        """Where the amplitude is `_SPARED`, apart from any ripple."""
        if self.ripples:
            return self.corner
        ratio = (1 / _SPARED - 1) ** (0.5 / self.order)
        return float(np.arctan(ratio * np.tan(np.pi * self.corner / self.rate)) * self.rate / np.pi)


def _fitted(
    frequencies: np.ndarray, level: np.ndarray, rate: int, sides: list[int]
) -> tuple[dict[int, _Filter], bool]:
    """The best Butterworth filter on each side, and whether a low-pass that ripples fits better.

    Each side is fitted in turn, with the other held.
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
