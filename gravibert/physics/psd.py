"""Estimates a PSD from a few periodograms, smoothly between its lines and robustly against glitches.

If an estimate `E` of the true PSD `S` is treated as exact, every squared SNR is too high by the mean of
`S / E`, and every credible interval is too narrow. With 30 s of data, each frequency is measured only seven
times. Neighbouring frequencies are therefore pooled in a spline, and only a line that stands out from the
spline keeps its own value.
"""

import numpy as np
from scipy.interpolate import BSpline
from scipy.ndimage import maximum_filter1d, uniform_filter1d
from scipy.special import gammainccinv, gammaincinv

#: The PSD at a frequency that is not analysed. It is over 40 orders of magnitude above any detector's noise,
#: so that frequency has no weight in an inner product.
IGNORED = 1.0

# The widths, in frequency bins, over which glitches are looked for.
_GLITCH_WIDTHS = 8, 32, 128
# The widths, in frequency bins, over which lines and notches are looked for.
_FEATURE_WIDTHS = 1, 3, 9, 27
# The standard deviations by which a glitch's log power must exceed that of the quieter stretches.
_GLITCH_SIGMAS = 4.5
# The probability that noise alone passes one test for a line.
_LINE_CHANCE = 3e-4
# The probability that noise alone passes one test for a notch.
_NOTCH_CHANCE = 1e-6
# A notch must also lie below this fraction of the continuum.
_NOTCH_DEPTH = 0.25
# The weight of the penalty on the spline's curvature.
_STIFFNESS = 1.0
# The number of times that the lines are found and the continuum is fitted again.
_ROUNDS = 5


def estimate_psd(frequencies: np.ndarray, periodograms: np.ndarray, independent: float) -> np.ndarray:
    """Estimate the one-sided PSD of noise that is stationary and Gaussian apart from short glitches.

    The estimate `E` is raised by its own relative variance, so that the mean of `S / E` is 1.

    Args:
        frequencies: Evenly spaced, positive frequencies in Hz.
        periodograms: One row for each stretch of data, in 1/Hz. The stretches may overlap.
        independent: How many stretches of that length the data would fill without overlap.

    Returns:
        The PSD at each frequency. It is `IGNORED` where the data have a notch.
    """
    quiet = ~_glitches(periodograms)
    mean = np.sum(periodograms * quiet, axis=0) / quiet.sum(axis=0)
    spline = _Spline(frequencies, independent)
    continuum = spline.through_median(np.log(mean))
    # This is Fisher scoring, for values that follow a gamma distribution about the continuum.
    for _ in range(_ROUNDS):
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
        # The penalty carries the curve across a cluster of lines, where the data have no weight.
        self._penalty = _STIFFNESS * bends.T @ bends

    def fit(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The penalised least-squares fit to the values, at every frequency."""
        return self._basis @ np.linalg.solve(self._normal(weights), (weights * values) @ self._basis)

    def through_median(self, values: np.ndarray) -> np.ndarray:
        """A robust fit, which large outliers pull on no more than they would pull on a median."""
        weights = np.ones(len(values))
        for _ in range(2 * _ROUNDS):
            fitted = self.fit(values, weights)
            weights = 0.3 / np.maximum(np.abs(values - fitted), 0.3)
        return fitted

    def leverage(self, weights: np.ndarray) -> np.ndarray:
        """The variance of the fit at each frequency, as a fraction of the variance of one value."""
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
    """Find the lines and notches in the ratio of the measured PSD to the continuum.

    Returns:
        The height of each line or bump over the continuum, with 1 elsewhere, and a mask of the notches.
    """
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
