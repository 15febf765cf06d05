"""Tests whether the residual of the best template is Gaussian noise with the training curve.

The power of whitened noise follows a chi-squared distribution in any band of frequency or stretch of time.
Two things may add to that power without being a fault. One is the part of the signal that the template fails
to match. The other arises under padding, where the noise is cut off abruptly, and its ends leak power from
loud frequencies into quiet ones.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gravibert.physics import noise
from gravibert.settings import Protocol
from gravibert.trained.scope.search import Values

# The allowed deviation of the power in a band, in Gaussian standard deviations. Noise exceeds it on each side
# of each of about 20 bands once in 20,000 windows.
_BAND_SIGMAS = 3.9
# The same for a stretch of time. Noise exceeds it in each of about 200 stretches once in 300,000 windows.
_BURST_SIGMAS = 4.5
# The power that the two ends leak exceeds its mean by this factor once in 3,000 windows.
_LEAK_FACTOR = 8
# The fraction of the leaked power that one template can pick up. That power is spread over two times and many
# frequencies.
_LEAK_IN_ONE_TEMPLATE = 0.25
# The degrees of freedom that fitting the best template removes from the noise.
_FITTED = 6
# A window is divided into this many blocks, from which the stretches of time are made.
_BLOCKS = 64
# The least number of frequencies in a band.
_MIN_BINS = 8


class Residuals(NamedTuple):
    """For each window, the band and the stretch of time in which the residual is least like noise.

    Attributes:
        wrong_band: Whether some band has too much or too little power.
        band: The lower and upper frequency of the worst band in Hz, with shape `(windows, 2)`.
        level: The amplitude in that band, divided by the amplitude that the curve predicts.
        overall_level: The same ratio for all frequencies together.
        burst: Whether a short stretch has too much power, and no steady excess in a band explains it.
        burst_time: The time of that stretch, in seconds from the window's start.
        burst_snr: The square root of its excess power.
        leaked: The most that leakage from the noise's ends is likely to add to a template's squared SNR.
    """

    wrong_band: NDArray[np.bool_]
    band: Values
    level: Values
    overall_level: Values
    burst: NDArray[np.bool_]
    burst_time: Values
    burst_snr: Values
    leaked: Values


def chi_squared_quantile(dof: Values, sigmas: float, signal: Values | float = 0.0) -> Values:
    """An approximate quantile of the power of whitened noise plus a signal, a non-central chi-squared.

    The distribution is replaced by a scaled central one with the same mean and variance (Patnaik's
    approximation), whose cube root is taken to be Gaussian (Wilson and Hilferty's). That gives

        (k + s) (1 - v + z sqrt(v))^3,    where    v = 2 (k + 2 s) / (9 (k + s)^2).

    It improves with the degrees of freedom, and is rough in the far tails when there are only a few.

    Args:
        dof: The degrees of freedom `k`.
        sigmas: The quantile, as the number `z` of Gaussian standard deviations. It is negative in the lower
            tail.
        signal: The squared SNR `s` of the signal.

    >>> chi_squared_quantile(np.array([100.0]), 2.326).round()  # one in 100
    array([136.])
    """
    mean = dof + signal
    variance = 2 * (dof + 2 * signal) / (9 * mean**2)
    return mean * (1 - variance + sigmas * np.sqrt(variance)).clip(min=0) ** 3


class NoiseModel:
    """The power that whitened noise should have, in the whole band and in each half octave of it.

    Args:
        protocol: The length and sample rate of a window.
        whitening: The filter of the training curve, from `noise.whitening_filter`.
    """

    def __init__(self, protocol: Protocol, whitening: Tensor) -> None:
        self.protocol, self.inside = protocol, whitening.numpy() > 0
        first, last = np.flatnonzero(self.inside)[[0, -1]] + [0, 1]
        bins = _bands(first, last)
        self.edges = bins / protocol.duration
        indices = np.arange(len(whitening))
        members = (indices >= bins[:, :1]) & (indices < bins[:, 1:])
        # Each frequency has two rows, for its real and its imaginary part.
        self.members = torch.from_numpy(members.T.repeat(2, axis=0)).float()
        self.dof = 2.0 * members.sum(axis=1)
        self.expected = _expected_power(whitening.double().numpy(), members)

    def test(self, white: Tensor, residual: Tensor, lengths: NDArray[np.int64], missed: Values) -> Residuals:
        """Test the residuals for a wrong level in any band, and for a burst at any time.

        Args:
            white: The whitened spectra of the data, with shape `(windows, frequencies)`.
            residual: The same, with the best template subtracted.
            lengths: The number of samples in each window before its padding.
            missed: For each window, the most squared SNR that the signal may have left in the residual.
        """
        dof, expected = self.dof * lengths[:, None] / self.protocol.samples, self.expected[lengths]
        leaked = _LEAK_FACTOR * (expected - dof).clip(min=0)
        power = self.band_power(residual)
        highest = chi_squared_quantile(dof, _BAND_SIGMAS, missed[:, None]) + leaked
        lowest = chi_squared_quantile(dof, -_BAND_SIGMAS) * np.minimum(expected / dof, 1)
        low = np.minimum(power + _FITTED, self.band_power(white)) < lowest

        all_leaked = leaked[:, 1:].sum(axis=1)
        burst, time, excess = self._loudest_stretch(residual, missed, all_leaked)
        # If a burst makes up most of the excess power, the bands are not blamed for that excess.
        alone = burst & (2 * excess > power[:, 0] - expected[:, 0])
        wrong = low | (power > highest) & ~alone[:, None]
        levels = np.sqrt(power / expected)
        worst = (wrong * np.sqrt(dof) * abs(np.log(levels.clip(min=1e-3)))).argmax(axis=1)
        stationary = (wrong & ~low).any(axis=1)
        level = levels[np.arange(len(worst)), worst]
        return Residuals(
            wrong.any(axis=1),
            self.edges[worst],
            level,
            levels[:, 0],
            burst & ~stationary,
            time,
            np.sqrt(excess),
            all_leaked * _LEAK_IN_ONE_TEMPLATE,
        )

    def band_power(self, white: Tensor) -> Values:
        """The summed power of whitened spectra in each band, with shape `(windows, bands)`."""
        return (torch.view_as_real(white).flatten(1).square() @ self.members).double().numpy()

    def _loudest_stretch(
        self, residual: Tensor, missed: Values, leaked: Values
    ) -> tuple[NDArray[np.bool_], Values, Values]:
        """Whether any stretch is too loud, and the time and excess power of the one that has most.

        Short and long stretches are tried in the lowest quarter of the frequencies, and short ones in all.
        """
        bins, excesses = self.protocol.samples // 2, []
        for top, widths in (bins // 4, (2, 8)), (bins, (2,)):
            series = noise.white_series(residual[:, : top + 1])
            blocks = series.square_().unflatten(1, (_BLOCKS, -1)).sum(dim=2).double().numpy()
            for width in widths:
                power = np.sum([np.roll(blocks, width // 2 - step, axis=1) for step in range(width)], axis=0)
                dof = np.array(max(2 * self.inside[: top + 1].sum() * width / _BLOCKS, 1))
                limit = chi_squared_quantile(dof, _BURST_SIGMAS, missed) + leaked
                excesses.append((power - dof) * (power > limit[:, None]))
        time = np.sum(excesses, axis=0).argmax(axis=1) * self.protocol.duration / _BLOCKS
        excess = np.max(excesses, axis=(0, 2))
        return excess > 0, time, excess


def _bands(first: int, last: int) -> NDArray[np.int64]:
    """The start and stop index of each band. The whole band comes first, and then its half octaves."""
    edges = [first]
    while (edge := max(round(edges[-1] * 2**0.5), edges[-1] + _MIN_BINS)) <= last - _MIN_BINS:
        edges.append(edge)
    return np.array([(first, last), *pairwise([*edges, last])])


def _expected_power(whitening: Values, members: NDArray[np.bool_]) -> Values:
    """The mean whitened power in each band, for noise that is cut off after `L` samples, for every `L`.

    Among `L` samples, `L - |k|` pairs lie `k` apart. The power is the sum over `k` of that count, times the
    noise's autocovariance, times the autocorrelation of the band's filter. Two running sums give it for every
    `L` at once. The result has the shape `(samples + 1, bands)`.
    """
    weights = (whitening / whitening.max()) ** 2
    covariance = np.fft.irfft(np.divide(1, weights, out=np.zeros_like(weights), where=weights > 0))
    terms = 2 * covariance * np.fft.irfft(members * weights)
    terms[:, 0] /= 2
    return np.pad(terms.cumsum(axis=1).cumsum(axis=1), ((0, 0), (1, 0))).T
