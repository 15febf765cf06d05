"""Matched filters over a whole segment, for banks of chirps and of glitch-like wavelets."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from gravibert.data.window import DURATION, MERGER, RATE
from gravibert.parameters import DETECTORS
from gravibert.physics.coincidence import coincident_peaks
from gravibert.physics.likelihood import Segment
from gravibert.physics.templates import INTRINSIC, Templates, chirp_time

LIGHTEST, HEAVIEST = 6.0, 350.0
"""The chirp masses that `Filters.best_anywhere` searches."""

_STEP = 1 / (2 * RATE)
_BATCH = 64
_ROUNDS, _TRIES = 3, 48


@dataclass(frozen=True)
class Fit:
    """One template at its best time, phase and amplitude in each detector."""

    source: dict[str, float]
    powers: np.ndarray  # each detector's SNR squared
    times: np.ndarray  # in seconds from `gps`
    signal: np.ndarray  # in the layout of the segment's strain

    @property
    def power(self) -> float:
        return float(self.powers.sum())

    @property
    def time(self) -> float:
        return float(self.times[self.powers.argmax()])


class _Filtered(NamedTuple):
    """A row for each template; all but the first have a column for each detector."""

    shapes: torch.Tensor
    series: torch.Tensor
    norms: torch.Tensor
    peaks: torch.Tensor
    steps: torch.Tensor


class Filters:
    """A `span` is the range of arrival times that is searched, in seconds from `gps`."""

    def __init__(self, segment: Segment, approximant: str) -> None:
        self.segment, self.approximant, self.waveforms = segment, approximant, 0
        self._templates = Templates(approximant, segment.frequencies, LIGHTEST, interpolate=False)
        self._bins = torch.from_numpy(segment.bins)
        self._rows = [DETECTORS.index(name) for name in segment.detectors]

    def best_of(self, sources: pd.DataFrame, span: tuple[float, float]) -> Fit:
        return max((self._best(batch, span) for batch in _batches(sources)), key=lambda fit: fit.power)

    def log_likelihoods(self, sources: pd.DataFrame, span: tuple[float, float]) -> np.ndarray:
        """Rough: at each source's best time and phase, times the volume in which it would be as loud."""
        filtered = (self._filter(batch, span) for batch in _batches(sources))
        return torch.cat(
            [each.peaks.sum(dim=1) / 2 + 3 * each.norms[..., 0].norm(dim=1).log() for each in filtered]
        ).numpy()

    def best_anywhere(self, span: tuple[float, float]) -> Fit:
        """The best of a fixed bank, and then of ever closer neighbours of that."""
        fit, rng = self.best_of(_bank(), span), np.random.default_rng(0)
        for shrink in 0.5 ** np.arange(_ROUNDS):
            mass, ratio, spin, _ = fit.source.values()
            steps = shrink * rng.normal(size=(3, _TRIES))
            reach = min((mass / 30) ** (5 / 3), 3)  # a peak's width in ln mass; more spin mimics less mass
            masses = mass * np.exp(reach * (0.02 * steps[0] + 0.06 * steps[2] / max(reach, 1) ** 0.5))
            near = _sources(
                masses.clip(LIGHTEST, HEAVIEST),
                (ratio + 0.15 * steps[1]).clip(0.1, 1),
                (spin + 0.15 * steps[2]).clip(-0.95, 0.95),
            )
            fit = max(fit, self.best_of(near, span), key=lambda each: each.power)
        return fit

    def wavelet_powers(self, strain: np.ndarray, span: tuple[float, float]) -> np.ndarray:
        """Each detector's highest SNR squared among sine-Gaussians."""
        centre, quality = np.array(list(product(np.geomspace(22, 400, 16), (1.5, 3, 6, 12, 24)))).T[..., None]
        shapes = 1e-23 * np.exp(-((quality * (self.segment.frequencies / centre - 1) / 2) ** 2))
        return self._series(strain, shapes, span)[0].abs().square().amax(dim=(0, 2)).numpy()

    def _best(self, sources: pd.DataFrame, span: tuple[float, float]) -> Fit:
        filtered = self._filter(sources, span)
        best = int(filtered.peaks.sum(dim=1).argmax())
        shape, series, norms, peaks, steps = (each[best] for each in filtered)
        times = (round(span[0] / _STEP) + steps.numpy()) * _STEP
        amplitudes = (series.gather(1, steps[:, None]) / norms).numpy()
        shifts = np.exp(-2j * np.pi * np.outer(MERGER + times, self.segment.frequencies))
        return Fit(
            sources.iloc[best][list(INTRINSIC)].to_dict(),
            peaks.numpy(),
            times,
            amplitudes * shape.numpy() * shifts,
        )

    def _filter(self, sources: pd.DataFrame, span: tuple[float, float]) -> _Filtered:
        """A template is cut to the part of its chirp that the segment holds."""
        columns = {name: sources[name].to_numpy() for name in INTRINSIC}
        inside = chirp_time(columns["chirp_mass"][:, None], self.segment.frequencies) < MERGER + 0.5
        shapes = self._templates(columns) * inside
        self.waveforms += len(shapes)
        series, norms = self._series(self.segment.strain, shapes, span)
        power = torch.zeros(len(series), len(DETECTORS), series.shape[-1])
        power[:, self._rows] = series.real.square() + series.imag.square()
        peaks, steps = coincident_peaks(power, _STEP)
        return _Filtered(torch.from_numpy(shapes), series, norms, peaks[:, self._rows], steps[:, self._rows])

    def _series(
        self, strain: np.ndarray, shapes: np.ndarray, span: tuple[float, float]
    ) -> tuple[torch.Tensor, ...]:
        """The complex SNR `(shapes, detectors, times)`, and the norms of the shapes."""
        whitening = self.segment.whitening
        white = torch.from_numpy(shapes).to(torch.complex64)[:, None] * torch.from_numpy(whitening).float()
        norms = torch.view_as_real(white).flatten(-2).norm(dim=-1, keepdim=True).clamp(min=1e-12)
        products = white.new_zeros(*white.shape[:2], round(DURATION / _STEP))
        products[..., self._bins] = (
            torch.from_numpy(strain * whitening).to(torch.complex64) * white.conj() / norms
        )
        first, last = (round((MERGER + time) / _STEP) for time in span)
        return torch.fft.ifft(products, norm="forward")[..., first : last + 1], norms


def _batches(sources: pd.DataFrame) -> Iterator[pd.DataFrame]:
    return (sources.iloc[start : start + _BATCH] for start in range(0, len(sources), _BATCH))


def _bank() -> pd.DataFrame:
    """Chirp masses lie as densely as the phase of the inspiral demands."""
    masses = np.linspace(LIGHTEST**-1.2, HEAVIEST**-1.2, 110) ** (-1 / 1.2)
    masses = np.concatenate([masses[masses < 50], np.geomspace(50, HEAVIEST, 16)])
    shapes = (0.8, -0.5), (0.8, 0), (0.8, 0.5), (0.3, -0.2), (0.3, 0.3)
    return _sources(*np.array([(mass, *shape) for mass in masses for shape in shapes]).T)


def _sources(chirp_mass: np.ndarray, mass_ratio: np.ndarray, spin: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(dict(zip(INTRINSIC, (chirp_mass, mass_ratio, spin, spin), strict=True)))
