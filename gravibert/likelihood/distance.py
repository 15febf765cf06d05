"""Distance and phase, integrated out of the likelihood and drawn again afterwards.

With `dh = <d|h>` (complex) and `hh = <h|h>` at the reference distance, a source that is
`a` times as loud has `ln L = a Re(dh exp(i phase)) - a^2 hh / 2`. The mean over phase is
`I0(a |dh|) exp(-a^2 hh / 2)`, which is then summed over cells of equal width in `ln a`.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import i0e

from gravibert.errors import require
from gravibert.physics.templates import REFERENCE_DISTANCE

LOUDEST_SNR = 512
"""The table for a louder signal would be too large."""

_ROWS = 256
_FAINTEST_SNR = 0.01
_LOG_FLOOR = -600.0
_NEAREST = 0.1  # Mpc, for a prior from zero. Any merger that near is louder than `LOUDEST_SNR`


class DistancePhase:
    """The marginal over a uniform phase and a distance prior with this `cdf`, in Mpc.

    It is tabulated against matched-filter SNR and `ln sqrt(hh)`. Each row is a correlation of
    the prior with one kernel, so the table takes a twentieth of a second; it is made again,
    finer, whenever a louder signal turns up.
    """

    def __init__(self, cdf: Callable[[np.ndarray], np.ndarray], low: float, high: float) -> None:
        self._cdf, self._low, self._high = cdf, low or min(_NEAREST, high / 1e3), high
        self._tabulate(32.0)

    def __call__(self, dh: np.ndarray, hh: np.ndarray) -> np.ndarray:
        """The log of the likelihood ratio averaged over distance and phase."""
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
        """A distance, and the phase that multiplies `dh`, from their posterior for each row."""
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
        """Cells run inwards from the largest distance, four to the width of the loudest signal's kernel."""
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
    """For each row, a column drawn in proportion to the row's weights."""
    totals = np.cumsum(weights, axis=1, dtype=float)
    return np.sum(totals < rng.random((len(totals), 1)) * totals[:, -1:], axis=1)


def _correlated(log_kernel: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """`np.correlate` of the kernel with the prior. A loud signal's kernel is nearly all below the floor."""
    first, last = np.flatnonzero(log_kernel > _LOG_FLOOR)[[0, -1]]
    sums = np.full(len(log_kernel) + len(mass) - 1, np.exp(_LOG_FLOOR))
    sums[first : last + len(mass)] += np.convolve(np.exp(log_kernel[first : last + 1]), mass[::-1])
    return sums[len(mass) - 1 : len(log_kernel)]


def _log_kernel(matched: np.ndarray, optimal: np.ndarray) -> np.ndarray:
    """The phase-averaged `ln L` at these matched-filter and optimal SNRs, less `matched^2 / 2`."""
    return np.log(i0e(matched * optimal)) - (matched - optimal) ** 2 / 2
