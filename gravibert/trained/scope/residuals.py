"""Whether what the best template leaves is Gaussian noise of the training curve.

Whitened noise has a chi-squared power in any band of frequency or stretch of time. Two things may add to
it without being a fault: the part of the signal that the template misses, and under padding the noise's
cut-off ends, which spread the power of loud frequencies over the quiet ones.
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

_BAND_SIGMAS = 3.9  # each side of each of about 20 bands is passed by chance once in 20,000 windows
_BURST_SIGMAS = 4.5  # each of about 200 stretches is passed by chance once in 300,000 windows
_LEAK_FACTOR = 8  # the power that two ends spread exceeds its mean by this factor once in 3,000 windows
_LEAK_IN_ONE_TEMPLATE = 0.25  # of that power, which lies at two times and in many frequencies
_FITTED = 6  # degrees of freedom that the best template takes from the noise
_BLOCKS = 64  # of a window, which stretches of time are made of
_MIN_BINS = 8  # of a band


class Residuals(NamedTuple):
    """The band and the stretch of time that depart most from noise, in each window."""

    wrong_band: NDArray[np.bool_]
    band: Values  # (n, 2): from and to, in Hz
    level: Values  # the amplitude in that band, over the curve's
    overall_level: Values  # the same for the whole band
    burst: NDArray[np.bool_]
    burst_time: Values  # in s
    burst_snr: Values
    leaked: Values  # the most that the noise's cut-off ends are likely to add to a template's SNR squared


def chi_squared_quantile(dof: Values, sigmas: float, signal: Values | float = 0.0) -> Values:
    """The power of noise plus a signal of that SNR squared, at so many Gaussian sigmas into its tail.

    This is Wilson and Hilferty's cube root, of Patnaik's chi-squared with the same mean and variance.

    >>> chi_squared_quantile(np.array([100.0]), 2.326).round()  # one in 100
    array([136.])
    """
    mean = dof + signal
    variance = 2 * (dof + 2 * signal) / (9 * mean**2)
    return mean * (1 - variance + sigmas * np.sqrt(variance)).clip(min=0) ** 3


class NoiseModel:
    def __init__(self, protocol: Protocol, whitening: Tensor) -> None:
        self.protocol, self.inside = protocol, whitening.numpy() > 0
        first, last = np.flatnonzero(self.inside)[[0, -1]] + [0, 1]
        bins = _bands(first, last)
        self.edges = bins / protocol.duration
        indices = np.arange(len(whitening))
        members = (indices >= bins[:, :1]) & (indices < bins[:, 1:])
        self.members = torch.from_numpy(members.T.repeat(2, axis=0)).float()  # real and imaginary parts
        self.dof = 2.0 * members.sum(axis=1)
        self.expected = _expected_power(whitening.double().numpy(), members)

    def test(self, white: Tensor, residual: Tensor, lengths: NDArray[np.int64], missed: Values) -> Residuals:
        """Test what a template leaves of whitened data. `missed` limits the signal's power in that."""
        dof, expected = self.dof * lengths[:, None] / self.protocol.samples, self.expected[lengths]
        leaked = _LEAK_FACTOR * (expected - dof).clip(min=0)
        power = self.band_power(residual)
        highest = chi_squared_quantile(dof, _BAND_SIGMAS, missed[:, None]) + leaked
        lowest = chi_squared_quantile(dof, -_BAND_SIGMAS) * np.minimum(expected / dof, 1)
        low = np.minimum(power + _FITTED, self.band_power(white)) < lowest

        all_leaked = leaked[:, 1:].sum(axis=1)
        burst, time, excess = self._loudest_stretch(residual, missed, all_leaked)
        alone = burst & (2 * excess > power[:, 0] - expected[:, 0])  # the burst is most of the excess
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
    """The first bin and the end of each band: the whole, then its half octaves."""
    edges = [first]
    while (edge := max(round(edges[-1] * 2**0.5), edges[-1] + _MIN_BINS)) <= last - _MIN_BINS:
        edges.append(edge)
    return np.array([(first, last), *pairwise([*edges, last])])


def _expected_power(whitening: Values, members: NDArray[np.bool_]) -> Values:
    """The mean whitened power in each band, of noise that is cut off after 0, 1, 2... samples.

    Of L samples, L - |k| pairs lie k apart. The power is the sum over k of that count, the noise's
    autocovariance and the band's own, which two running sums give for every L at once.
    """
    weights = (whitening / whitening.max()) ** 2
    covariance = np.fft.irfft(np.divide(1, weights, out=np.zeros_like(weights), where=weights > 0))
    terms = 2 * covariance * np.fft.irfft(members * weights)
    terms[:, 0] /= 2
    return np.pad(terms.cumsum(axis=1).cumsum(axis=1), ((0, 0), (1, 0))).T
