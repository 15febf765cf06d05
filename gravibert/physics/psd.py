"""A noise curve from a few periodograms: smooth between its lines, and unmoved by glitches.

An estimate `E` of the true PSD `S` that is treated as exact makes every squared SNR read `<S/E>` times too
high, and every interval too narrow. With 30 s of data, each frequency is measured only seven times. So
neighbouring frequencies are pooled in a spline, and only what stands out from it keeps its own value.
"""

import numpy as np
from scipy.interpolate import BSpline
from scipy.ndimage import maximum_filter1d, uniform_filter1d
from scipy.special import gammainccinv, gammaincinv

#: The PSD at a frequency that is not analysed. It is over 40 orders above any noise, so it gives no weight.
IGNORED = 1.0

_GLITCH_WIDTHS = 8, 32, 128  # in bins, as are the next
_FEATURE_WIDTHS = 1, 3, 9, 27
_GLITCH_SIGMAS = 4.5
_LINE_CHANCE, _NOTCH_CHANCE = 3e-4, 1e-6
_NOTCH_DEPTH = 0.25
_STIFFNESS = 1.0
_ROUNDS = 5


def estimate_psd(frequencies: np.ndarray, periodograms: np.ndarray, independent: float) -> np.ndarray:
    """The PSD at evenly spaced frequencies, scaled so that `<S/E>` is 1. A notch in the data is `IGNORED`.

    Args:
        frequencies: In Hz.
        periodograms: A row for each stretch of data. The stretches may overlap.
        independent: How many stretches of that length the data would fill without overlap.
    """
    quiet = ~_glitches(periodograms)
    mean = np.sum(periodograms * quiet, axis=0) / quiet.sum(axis=0)
    spline = _Spline(frequencies, independent)
    continuum = spline.through_median(np.log(mean))
    for _ in range(_ROUNDS):  # Fisher scoring, for values that scatter as gamma variates
        ratio = mean / np.exp(continuum)
        lines, notches = _features(ratio, independent)
        weights = (lines == 1) & ~notches
        continuum = spline.fit(continuum + ratio - 1, weights)
    scatter = np.minimum(spline.leverage(weights), 1) / independent
    psd = np.where(
        lines == 1, np.exp(continuum) * (1 + scatter), lines * mean / ratio * (1 + 1 / independent)
    )
    return np.where(notches, IGNORED, psd)


class _Spline:
    """Weighted fits of a cubic spline in the logarithm of frequency. More data get closer knots."""

    def __init__(self, frequencies: np.ndarray, independent: float) -> None:
        x, spacing = np.log(frequencies), np.clip(0.25 / np.sqrt(independent), 0.06, 0.2)
        pieces = int(np.ceil((x[-1] - x[0]) / spacing))
        knots = np.arange(-3, pieces + 4) / pieces
        self._basis = BSpline.design_matrix((x - x[0]) / (x[-1] - x[0]), knots, 3).toarray()
        bends = np.diff(np.eye(pieces + 3), 2, axis=0)
        self._penalty = _STIFFNESS * bends.T @ bends  # carries the curve across a cluster of lines

    def fit(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self._basis @ np.linalg.solve(self._normal(weights), (weights * values) @ self._basis)

    def through_median(self, values: np.ndarray) -> np.ndarray:
        """A fit that outliers hardly pull on."""
        weights = np.ones(len(values))
        for _ in range(2 * _ROUNDS):
            fitted = self.fit(values, weights)
            weights = 0.3 / np.maximum(np.abs(values - fitted), 0.3)
        return fitted

    def leverage(self, weights: np.ndarray) -> np.ndarray:
        """The variance of the fit at each point, in units of one value's."""
        return np.sum(self._basis @ np.linalg.inv(self._normal(weights)) * self._basis, axis=1)

    def _normal(self, weights: np.ndarray) -> np.ndarray:
        return self._basis.T * weights @ self._basis + self._penalty


def _glitches(periodograms: np.ndarray) -> np.ndarray:
    """Where a stretch holds more power than the quieter stretches do, over a range of frequencies."""
    logs, loud = np.log(periodograms), np.zeros(periodograms.shape, bool)
    for width in _GLITCH_WIDTHS:
        level = uniform_filter1d(logs, width)
        excess = level - np.quantile(level, 0.35, axis=0, method="nearest")
        loud |= maximum_filter1d(excess > _GLITCH_SIGMAS * np.pi / np.sqrt(6 * width), 2 * width + 1)
    return loud & ~loud.all(axis=0)


def _features(ratio: np.ndarray, independent: float) -> tuple[np.ndarray, np.ndarray]:
    """The height of each line or bump over the continuum, which is 1 elsewhere; and where the notches are."""
    lines, notches = np.ones(len(ratio)), np.zeros(len(ratio), bool)
    for width in _FEATURE_WIDTHS:
        free, box = (lines == 1) & ~notches, np.ones(width)
        count = np.maximum(np.convolve(free, box, "same").astype(int), 1)
        level = np.convolve(ratio * free, box, "same") / count
        shapes = independent * np.arange(1, width + 1)
        highest = gammainccinv(shapes, _LINE_CHANCE) / shapes
        lowest = np.minimum(gammaincinv(shapes, _NOTCH_CHANCE) / shapes, _NOTCH_DEPTH)
        lines = np.where(free & (level > highest[count - 1]), level, lines)
        notches |= maximum_filter1d(free & (level < lowest[count - 1]), 5)
    return lines, notches
