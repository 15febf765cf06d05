"""Integrates the likelihood over distance and phase, and draws both again from their posterior.

Let `dh = <d|h>`, which is complex, and `hh = <h|h>` be the overlaps at the reference distance. A source that
is `a` times as loud has `ln L = a Re(dh exp(i phase)) - a^2 hh / 2`. The mean of `L` over a uniform phase is
`I0(a |dh|) exp(-a^2 hh / 2)`, where `I0` is the modified Bessel function. That mean is summed over the prior
on distance, in cells of equal width in `ln a`.

This holds only if the phase multiplies the whole waveform by one factor, as it does for the (2,2) mode alone.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import i0e

from gravibert.errors import require
from gravibert.physics.templates import REFERENCE_DISTANCE

#: The matched-filter SNR from which data are refused, because the table would become too large.
LOUDEST_SNR = 512

# The number of steps in matched-filter SNR that the table has.
_ROWS = 256
# The table covers templates whose optimal SNR at the nearest distance is at least this.
_FAINTEST_SNR = 0.01
# The logarithm of the smallest value in the table, which keeps the sums from underflowing.
_LOG_FLOOR = -600.0
# The distance in Mpc at which a prior from zero is cut off. Any merger that near exceeds `LOUDEST_SNR`.
_NEAREST = 0.1


class DistancePhase:
    """The likelihood ratio, averaged over a uniform phase and a prior on luminosity distance.

    The average is tabulated against the matched-filter SNR `|dh| / sqrt(hh)` and against `ln sqrt(hh)`, and
    is interpolated linearly in both. Each row of the table is a correlation of the prior with one kernel, so
    the table takes only a twentieth of a second to make. It is made again, more finely, whenever a louder
    signal turns up.

    Args:
        cdf: The cumulative distribution of the prior, as a function of distances in Mpc.
        low: The prior's smallest distance in Mpc, which may be zero.
        high: The prior's largest distance in Mpc.
    """

    def __init__(self, cdf: Callable[[np.ndarray], np.ndarray], low: float, high: float) -> None:
        self._cdf, self._low, self._high = cdf, low or min(_NEAREST, high / 1e3), high
        self._tabulate(32.0)

    def __call__(self, dh: np.ndarray, hh: np.ndarray) -> np.ndarray:
        """The logarithm of the averaged likelihood ratio.

        Args:
            dh: The complex `<d|h>` at zero phase and the reference distance.
            hh: The `<h|h>` at the reference distance, in the same shape.

        Raises:
            InputError: If a matched-filter SNR reaches `LOUDEST_SNR`.
        """
        norm = np.sqrt(hh + 1e-12)
        snr = np.abs(dh) / norm
        if snr.max() >= self._snr_limit:
            require(
                snr.max() < LOUDEST_SNR,
                f"the data hold an SNR above {LOUDEST_SNR}, which is the most that can be analysed;"
                " if no source can be so loud, check the noise curve",
            )
            self._tabulate(2.0 ** int(np.log2(snr.max(), dtype=float) + 1))
        width = self._table.shape[1]
        column = np.clip((np.log(norm) - self._log_norm) / self._step, 0, width - 2)
        row = snr * (_ROWS / self._snr_limit)
        top, left = np.floor(row), np.floor(column)
        corner = top.astype(np.intp) * width + left.astype(np.intp)
        a, b, c, d = (self._table.take(corner + shift) for shift in (0, 1, width, width + 1))
        upper, lower = a + (b - a) * (column - left), c + (d - c) * (column - left)
        return snr**2 / 2 + upper + (lower - upper) * (row - top)

    def draw(self, dh: np.ndarray, hh: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draw one distance and one phase from their posterior, for each pair of overlaps.

        Args:
            dh: The complex `<d|h>` at zero phase and the reference distance, in one dimension.
            hh: The `<h|h>` at the reference distance.
            rng: The source of random numbers.

        Returns:
            The distances in Mpc, and the angles in `dh exp(i angle)`. Such an angle is the orbital phase
                times the approximant's `phase_multiple`.
        """
        batches = np.array_split(np.arange(len(dh)), 1 + len(dh) // 256)
        cells = np.concatenate([self._draw_cells(dh[rows], hh[rows], rng) for rows in batches])
        distance = self._high * np.exp(-self._step * (cells + rng.random(len(cells))))
        distance = np.maximum(distance, self._low)
        return distance, rng.vonmises(-np.angle(dh), np.abs(dh) * REFERENCE_DISTANCE / distance)

    def _draw_cells(self, dh: np.ndarray, hh: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        norm = np.sqrt(hh + 1e-12)[:, None]
        log_kernel = _log_kernel(np.abs(dh)[:, None] / norm, norm * self._loudness)
        return draw_columns(np.exp(log_kernel - log_kernel.max(1, keepdims=True)) * self._mass, rng)

    def _tabulate(self, snr_limit: float) -> None:
        """Make the table for matched-filter SNRs up to `snr_limit`.

        The cells run inwards from the largest distance. The kernel of the loudest signal is `1 / snr_limit`
        wide in `ln a`, and four cells span that width.
        """
        step, span = 1 / (4 * snr_limit), np.log(self._high / self._low)
        depths = np.minimum(step * np.arange(2 + int(span / step)), span)
        inner_edges = self._high * np.exp(-depths[1:-1])
        self._mass = -np.diff(np.concatenate([[1.0], self._cdf(inner_edges), [0.0]]))
        self._loudness = REFERENCE_DISTANCE / self._high * np.exp(depths[:-1] + depths[1] / 2)
        optimal = np.exp(np.arange(np.log(_FAINTEST_SNR) - span, np.log(4 * snr_limit) + span, step))
        rows = [
            _correlated(_log_kernel(snr, optimal), self._mass)
            for snr in np.arange(_ROWS + 2) * snr_limit / _ROWS
        ]
        self._table = np.log(rows).astype(np.float32)
        self._snr_limit, self._step, self._log_norm = (
            snr_limit,
            step,
            float(np.log(optimal[0] / self._loudness[0])),
        )


def draw_columns(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw the index of one column for each row, with probabilities in proportion to the row's weights.

    Args:
        weights: Non-negative numbers with shape `(rows, columns)`, which need not be normalised.
        rng: The source of random numbers.
    """
    totals = np.cumsum(weights, axis=1, dtype=float)
    return np.sum(totals < rng.random((len(totals), 1)) * totals[:, -1:], axis=1)


def _correlated(log_kernel: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """The correlation of the kernel with the prior's masses, as `np.correlate` would give it.

    A loud signal's kernel is negligible nearly everywhere, so only the part above the floor is used.
    """
    first, last = np.flatnonzero(log_kernel > _LOG_FLOOR)[[0, -1]]
    sums = np.full(len(log_kernel) + len(mass) - 1, np.exp(_LOG_FLOOR))
    sums[first : last + len(mass)] += np.convolve(np.exp(log_kernel[first : last + 1]), mass[::-1])
    return sums[len(mass) - 1 : len(log_kernel)]


def _log_kernel(matched: np.ndarray, optimal: np.ndarray) -> np.ndarray:
    """The phase-averaged `ln L` at these matched-filter and optimal SNRs, less `matched^2 / 2`."""
    return np.log(i0e(matched * optimal)) - (matched - optimal) ** 2 / 2
