"""Is the residual of the best fit the noise that the likelihood assumes? If so, it comes out white."""

from collections.abc import Iterator
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np

from gravibert.data.segment import ROLL_OFF
from gravibert.events.search import Fit
from gravibert.likelihood.aligned import Segment
from gravibert.likelihood.distance import LOUDEST_SNR

_EDGES = 5, 10, 20, 32, 50, 80, 128, 256, 1025  # of the bands, in Hz
_PIECES = 8  # into which the segment is divided in time
_BURST = 3.0  # a piece with this many times the typical power holds a transient, and is left out
_NOISELESS = 0.05  # whitened strain with less power than this may be a simulation without noise
_TOLERANCE = 1.4  # the factor in power by which a given curve may be off
_DRIFT = 1.6  # the factor by which the power may exceed a PSD that was estimated from nearby data
_SIGMAS = 3.0  # standard errors by which a level must pass such a limit
_MATTERS = 0.04  # a band or a detector with a smaller share of the signal's SNR squared is not judged
_COPIED = 0.4  # a correlation; that of independent noise stays below 0.1


class Level(NamedTuple):
    """How loud the noise is, against its PSD.

    Attributes:
        ratio: The noise power over that of the PSD.
        error: The standard error of the ratio's logarithm.
        quietest: The same ratio, in the quietest piece of the segment.
    """

    ratio: float
    error: float
    quietest: float

    def beyond(self, factor: float) -> bool:
        """Whether the ratio is surely above `factor` or below its inverse."""
        return abs(np.log(self.ratio)) - _SIGMAS * self.error > np.log(factor)


def baseband(white: np.ndarray) -> np.ndarray:
    """A band of a whitened spectrum as a complex time series over the segment, with the same variance."""
    return np.fft.ifft(white, norm="ortho")


def level_of(white: np.ndarray, weights: np.ndarray, duration: float) -> Level:
    """The noise level in one detector.

    It is measured in the time domain, so that transients and the Tukey window's slopes can be left out.

    Args:
        white: The whitened spectrum.
        weights: The weight of each frequency in the average.
        duration: The segment's length in seconds.
    """
    weights = weights / weights.mean()
    power = np.abs(baseband(white * np.sqrt(weights))) ** 2 / 2
    margin = int(np.ceil(len(power) * ROLL_OFF / duration))
    pieces = np.array([piece.mean() for piece in np.array_split(power[margin:-margin], _PIECES)])
    steady = pieces <= _BURST * np.median(pieces)
    count = (len(power) - 2 * margin) * steady.mean() / np.mean(weights**2)
    return Level(max(float(pieces[steady].mean()), 1e-12), count**-0.5, float(pieces.min()))


def signal_levels(segment: Segment, fit: Fit) -> list[Level]:
    """For each detector, the factor by which its noise inflates the SNR squared of this fit's template."""
    residual = (segment.strain - fit.signal) * segment.whitening
    weights = segment.weights * np.abs(fit.shape) ** 2 + 1e-30
    return [level_of(*rows, segment.duration) for rows in zip(residual, weights, strict=True)]


def noiseless(segment: Segment, fit: Fit) -> bool:
    """Whether the strain is a simulation without any noise.

    A residual far below a given curve may only mean that the curve is too high. So in that case the residual
    must also be so faint that, were it noise, the signal's SNR would exceed any that can be analysed.
    """
    least = min(fit.power / LOUDEST_SNR**2, _NOISELESS) if segment.curves else _NOISELESS
    return all(level.quietest < least for level in signal_levels(segment, fit))


def noise_faults(segment: Segment, fit: Fit) -> Iterator[str]:
    """A sentence for each detector whose noise does not match its PSD. The strain must not be `noiseless`."""
    levels = signal_levels(segment, fit)
    power = segment.weights * np.abs(fit.shape) ** 2
    for row, (name, level) in enumerate(zip(segment.detectors, levels, strict=True)):
        if name in segment.curves:
            yield from _mismatch(segment, fit, row, level)
        elif (
            level.ratio > 1
            and level.beyond(_DRIFT)
            and level.ratio * power[row].sum() > _MATTERS * power.sum()
        ):
            yield (
                f"{name}'s noise is unsteady, or holds a loud glitch: the segment has {level.ratio:.3g} times"
                " the power of the data around it; leave that detector out"
            )


def _mismatch(segment: Segment, fit: Fit, row: int, overall: Level) -> Iterator[str]:
    """Compare one detector's noise with its given curve.

    A band is judged only if it holds some of the signal, under either the curve or the true noise.
    """
    name, frequencies, heard = segment.detectors[row], segment.frequencies, segment.heard[row]
    white = (segment.strain[row] - fit.signal[row]) * segment.whitening[row]
    power = segment.weights[row] * np.abs(fit.shape) ** 2
    whole = level_of(white, heard.astype(float), segment.duration)
    off = {"where the signal lies": overall, "over the whole band": whole}
    for low, high in pairwise(_EDGES):
        band = (low <= frequencies) & (frequencies < high)
        if (heard & band).sum() >= 4 * _PIECES:
            level = level_of(white[band], heard[band].astype(float), segment.duration)
            if power[band].sum() * max(level.ratio, 1 / level.ratio) > _MATTERS * power.sum():
                off[f"from {frequencies[band][0]:.0f} to {frequencies[band][-1]:.0f} Hz"] = level
    if off := {where: level for where, level in off.items() if level.beyond(_TOLERANCE)}:
        where = max(off, key=lambda where: abs(np.log(off[where].ratio)))
        yield (
            f"{name} has {off[where].ratio:.2g} times the noise power of {segment.curves[name]} {where};"
            " give this detector's curve for this time, in the order of strain=, or leave psd= out"
        )


def copies(segment: Segment, fit: Fit) -> Iterator[str]:
    """A sentence for each pair of detectors whose residuals are correlated, at any delay."""
    white = np.exp(1j * np.angle(segment.strain - fit.signal)) * segment.heard
    for one, other in combinations(range(len(white)), 2):
        product = white[one] * white[other].conj()
        if np.abs(np.fft.ifft(product, 4 * len(product), norm="forward")).max() > _COPIED * len(product):
            first, second = segment.detectors[one], segment.detectors[other]
            yield f"{first} and {second} hold the same noise, so one is a copy of the other"
