"""Matched filters over a whole segment, for banks of chirps and of glitch-like wavelets."""

from dataclasses import dataclass
from itertools import product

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


class Filters:
    """A `span` is the range of arrival times that is searched, in seconds from `gps`."""

    def __init__(self, segment: Segment, approximant: str) -> None:
        self.segment, self.approximant, self.waveforms = segment, approximant, 0
        self._templates = Templates(approximant, segment.frequencies, LIGHTEST, interpolate=False)
        self._bins = torch.from_numpy(segment.bins)
        self._rows = [DETECTORS.index(name) for name in segment.detectors]

    def best_of(self, sources: pd.DataFrame, span: tuple[float, float]) -> Fit:
        batches = (sources.iloc[start : start + _BATCH] for start in range(0, len(sources), _BATCH))
        return max((self._best(batch, span) for batch in batches), key=lambda fit: fit.power)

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
        frequencies = self.segment.frequencies
        columns = {name: sources[name].to_numpy() for name in INTRINSIC}
        shapes = self._templates(columns) * (
            chirp_time(columns["chirp_mass"][:, None], frequencies) < MERGER + 0.5
        )
        self.waveforms += len(shapes)
        series, norms = self._series(self.segment.strain, shapes, span)
        power = torch.zeros(len(series), len(DETECTORS), series.shape[-1])
        power[:, self._rows] = series.real.square() + series.imag.square()
        peaks, steps = (each[:, self._rows] for each in coincident_peaks(power, _STEP))
        best = int(peaks.sum(dim=1).argmax())
        times = (round(span[0] / _STEP) + steps[best].numpy()[:, None]) * _STEP
        amplitudes = (series[best].gather(1, steps[best, :, None]) / norms[best]).numpy()
        signal = amplitudes * shapes[best] * np.exp(-2j * np.pi * frequencies * (MERGER + times))
        source = {name: float(values[best]) for name, values in columns.items()}
        return Fit(source, peaks[best].numpy(), times[:, 0], signal)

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


def _bank() -> pd.DataFrame:
    """Chirp masses lie as densely as the phase of the inspiral demands."""
    masses = np.linspace(LIGHTEST**-1.2, HEAVIEST**-1.2, 110) ** (-1 / 1.2)
    masses = np.concatenate([masses[masses < 50], np.geomspace(50, HEAVIEST, 16)])
    shapes = (0.8, -0.5), (0.8, 0), (0.8, 0.5), (0.3, -0.2), (0.3, 0.3)
    return _sources(*np.array([(mass, *shape) for mass in masses for shape in shapes]).T)


def _sources(chirp_mass: np.ndarray, mass_ratio: np.ndarray, spin: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(dict(zip(INTRINSIC, (chirp_mass, mass_ratio, spin, spin), strict=True)))
