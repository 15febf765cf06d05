"""Matched filters over a whole segment: where is the signal, and which chirp fits it best?

Times are in seconds from the segment's `gps`, and a `span` is a range of such times.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import torch

from gravibert.data.segment import AFTER_MERGER
from gravibert.likelihood.aligned import Segment
from gravibert.physics.coincidence import coincident_peaks
from gravibert.physics.conversions import chirp_time
from gravibert.physics.detectors import Network
from gravibert.physics.templates import INTRINSIC, Templates

Span = tuple[float, float]
"""A first and a last time."""

COARSE = 1 / 1024
"""The spacing, in seconds, of the times at which a whole bank of filters is evaluated."""
FINE = 1 / 4096
"""That spacing for a single fit."""
RANGES = {
    "chirp_mass": (4.0, 400.0),
    "mass_ratio": (0.04, 1.0),
    "chi_1": (-0.99, 0.99),
    "chi_2": (-0.99, 0.99),
}
"""The masses and spins that a refined fit can reach."""
BANK = 6.0, 350.0
"""The least and the greatest chirp mass of the bank that a fit starts from."""
DENSE_FROM = 15
"""Below this chirp mass the bank is sparse, so the search may miss a signal."""
BATCH = 32
"""The number of templates that are filtered at once."""

_STRAIN = 1e-23  # the unit that keeps products within single precision
_CROSSING = 0.045  # seconds in which a wave passes all detectors
_LOUD = 30.0**2  # above this SNR squared, a fit is refined at the `FINE` spacing
_TRIES = 48  # new templates in each round of refinement
_ELITE = 10  # the best so far, whose spread shapes the next tries
_COARSE_ROUNDS = 3  # the first rounds, whose tries follow the bank's spacing
_MOST_FINE_ROUNDS = 12


@dataclass(frozen=True)
class Fit:
    """One template at its best time, phase and amplitude in each detector.

    Attributes:
        source: Its `chirp_mass`, `mass_ratio`, `chi_1` and `chi_2`.
        powers: Each detector's SNR squared.
        times: When each detector sees the merger, in seconds from `gps`.
        amplitudes: The complex factor on `shape` in each detector.
        shape: The template's spectrum at the reference distance, with its merger at time zero.
        signal: The fitted strain, in the layout of the segment's.
    """

    source: dict[str, float]
    powers: np.ndarray
    times: np.ndarray
    amplitudes: np.ndarray
    shape: np.ndarray
    signal: np.ndarray

    @property
    def power(self) -> float:
        """The network's SNR squared."""
        return float(self.powers.sum())

    @property
    def time(self) -> float:
        """When the loudest detector sees the merger."""
        return float(self.times[self.powers.argmax()])


def merger_of(segment: Segment) -> float:
    """The seconds from the segment's start to its `gps`."""
    return segment.duration - AFTER_MERGER


def gps_of(segment: Segment) -> float:
    """The time that the segment was cut for, to the nearest sample."""
    return segment.start_time + merger_of(segment)


def snr_squared(
    segment: Segment, strain: np.ndarray, shapes: np.ndarray, span: Span, step: float = COARSE
) -> torch.Tensor:
    """The matched filter `|<d|h(t)>|^2 / <h|h>`, as a tensor `(shapes, detectors, times)`.

    The inner product is the complex one, `<a|b> = 4 df sum conj(a) b / PSD`, so the phase is maximised over.

    Args:
        segment: Gives the PSD and the frequencies.
        strain: `d`: the segment's own strain, or a residual in the same layout.
        shapes: The templates `h`, `(shapes, frequencies)`, with their mergers at time zero.
        span: The times `t`, in seconds from `gps`.
        step: Their spacing, in seconds.
    """
    norms = (shapes.real**2 + shapes.imag**2) @ segment.weights.T + 1e-24
    data = torch.from_numpy(strain * segment.weights * _STRAIN).to(torch.complex64)
    products = torch.from_numpy(shapes.conj() / _STRAIN).to(torch.complex64)[:, None] * data
    first, last = (round((merger_of(segment) + time) / step) for time in span)
    series = torch.fft.ifft(products, round(segment.duration / step), norm="forward")[..., first : last + 1]
    return (series * series.conj()).real / torch.from_numpy(norms).float()[..., None]


def times_of(steps: np.ndarray, span: Span, step: float = COARSE) -> np.ndarray:
    """The times, in seconds from `gps`, of these indices along the last axis of `snr_squared`."""
    return (round(span[0] / step) + steps) * step


def delayed(segment: Segment, shapes: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Spectra whose mergers lie at time zero, moved to these times in seconds from `gps`."""
    return shapes * np.exp(-2j * np.pi * np.outer(merger_of(segment) + times, segment.frequencies))


class Search:
    """Matched filters of one waveform model against one segment.

    Attributes:
        waveforms: The number of waveforms that it has made so far.
    """

    def __init__(self, segment: Segment, approximant: str) -> None:
        self.segment, self.waveforms = segment, 0
        self._templates = Templates(approximant, segment.frequencies, 0, interpolate=False, strict=False)
        self._travel = Network(segment.detectors).travel_times.tolist()

    def best_in_bank(self, span: Span) -> Fit:
        """The best of a fixed bank of about 700 chirps within `span`, after it has been `refined`."""
        return self.refined(self.best_of(_bank(), span))

    def best_of(self, sources: pd.DataFrame, span: Span) -> Fit:
        """The best fit within `span` among these masses and spins."""
        points = sources[list(INTRINSIC)].to_numpy()
        return self._fit(points[self._powers(points, span, COARSE).argmax()], span)

    def refined(self, fit: Fit) -> Fit:
        """A better fit nearby. Each round tries points around the best so far, until little is gained."""
        rng, span = np.random.default_rng(0), (fit.time - 0.06, fit.time + 0.06)
        points, powers, idle = np.array([list(fit.source.values())]), np.array([fit.power]), 0
        step = FINE if fit.power > _LOUD else FINE * 2
        for number in range(_COARSE_ROUNDS + _MOST_FINE_ROUNDS):
            elite, best = points[np.argsort(-powers)[:_ELITE]], powers.max()
            if number < _COARSE_ROUNDS:
                tries = _around(elite[0], 0.5**number, rng)
            else:
                tries = elite[0] + rng.normal(size=(_TRIES, len(elite))) @ (elite - elite[0]) * 0.4
            tries = tries.clip(*np.transpose(list(RANGES.values())))
            points, powers = np.vstack([points, tries]), np.append(powers, self._powers(tries, span, step))
            idle = idle + 1 if powers.max() - best < 0.3 else 0
            if number >= _COARSE_ROUNDS - 1 and (best < 100 or idle >= 2):
                break
        return self._fit(points[powers.argmax()], span)

    def _powers(self, points: np.ndarray, span: Span, step: float) -> np.ndarray:
        batches = np.split(points, range(BATCH, len(points), BATCH))
        return np.concatenate([self._peaks(self._shapes(each), span, step)[0].sum(1) for each in batches])

    def _peaks(self, shapes: np.ndarray, span: Span, step: float) -> tuple[np.ndarray, np.ndarray]:
        """Each detector's SNR squared and time, at peaks that one wave can have caused."""
        power = snr_squared(self.segment, self.segment.strain, shapes, span, step)
        reach = round(_CROSSING / step)
        loudest = torch.from_numpy(power.amax(dim=1).numpy().argmax(axis=1))
        near = (loudest[:, None] + torch.arange(-reach, reach + 1)).clamp(0, power.shape[-1] - 1)
        peaks, steps = coincident_peaks(power.take_along_dim(near[:, None], dim=2), step, self._travel)
        return peaks.numpy(), times_of(near.gather(1, steps).numpy(), span, step)

    def _fit(self, point: np.ndarray, span: Span) -> Fit:
        shapes, weights = self._shapes(point[None]), self.segment.weights
        (powers,), (times,) = self._peaks(shapes, span, FINE)
        placed = delayed(self.segment, shapes, times)
        norms = np.sum(np.abs(placed) ** 2 * weights, axis=1) + 1e-24
        amplitudes = np.sum(placed.conj() * self.segment.strain * weights, axis=1) / norms
        source = dict(zip(INTRINSIC, point.tolist(), strict=True))
        return Fit(source, powers, times, amplitudes, shapes[0], amplitudes[:, None] * placed)

    def _shapes(self, points: np.ndarray) -> np.ndarray:
        """The templates, each cut to the part of its chirp that the segment holds."""
        self.waveforms += len(points)
        columns, segment = dict(zip(INTRINSIC, points.T, strict=True)), self.segment
        inside = chirp_time(points[:, :1], segment.frequencies) < merger_of(segment) + 0.5
        return self._templates(columns) * inside


@cache
def _bank() -> pd.DataFrame:
    """Chirp masses lie as densely as the phase of the inspiral demands."""
    masses = np.linspace(BANK[0] ** -1.2, BANK[1] ** -1.2, 110) ** (-1 / 1.2)
    masses = np.concatenate([masses[masses < 50], np.geomspace(50, BANK[1], 16)])
    shapes = (0.8, -0.5), (0.8, 0), (0.8, 0.5), (0.3, -0.2), (0.3, 0.3)  # mass ratio and spin
    uneven = (0.1, -0.4), (0.1, 0.4), (0.06, 0)  # more of them, for the heavier binaries
    rows = [(mass, q, spin, spin) for mass in masses for q, spin in shapes + uneven * bool(mass > DENSE_FROM)]
    return pd.DataFrame(rows, columns=list(INTRINSIC))


def _around(point: np.ndarray, scale: float, rng: np.random.Generator) -> np.ndarray:
    """Tries on the scale of the bank's spacing, or on this share of it."""
    (mass, ratio, spin_1, spin_2), steps = point, scale * rng.normal(size=(4, _TRIES))
    reach = min((mass / 30) ** (5 / 3), 3)  # a peak's width in ln mass; more spin mimics less mass
    masses = mass * np.exp(reach * (0.02 * steps[0] + 0.06 * steps[2] / max(reach, 1) ** 0.5))
    spins = spin_1 + 0.15 * steps[2] + 0.1 * ratio * steps[3], spin_2 + 0.15 * steps[2] - 0.1 * steps[3]
    return np.column_stack([masses, ratio * np.exp(0.3 * steps[1]), *spins])
