"""The posterior network's input, cut from four seconds of whitened strain, real or simulated alike."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from gravibert.data.cache.placement import MERGER_FRACTION
from gravibert.likelihood.aligned import Segment
from gravibert.physics import noise
from gravibert.physics.parameters import DETECTORS

RATE, DURATION, MERGER = 1024, 4, 2.0
"""The long series: its samples a second, its seconds, and the second at which `gps` lies."""
FREQUENCIES = np.arange(RATE * DURATION // 2 + 1, dtype=np.float64) / DURATION
BAND = slice(20 * DURATION, -1)
LOWEST_CUT = 230.0
"""Slowly sampled strain ends the band early: at this frequency, in Hz, at the earliest."""

_LATEST_START = 30.0  # Hz; the curves of its training leave almost no signal below this
_KEPT = slice(round((MERGER - MERGER_FRACTION) * RATE), round((MERGER - MERGER_FRACTION + 1) * RATE))
_AFTERWARDS = slice(round((MERGER + 0.25) * RATE), round((MERGER + 1.75) * RATE))
_NOISELESS = 0.05  # less noise power than this is an injection without any
_GLITCH = 16.0  # squared samples count no higher than this towards the noise level


def crop(white: Tensor) -> Tensor:
    """The second around the merger, from whitened spectra at `FREQUENCIES`."""
    return noise.white_series(white)[..., _KEPT]


def cut_windows(white: Tensor, sensitivity: Tensor, present: list[int]) -> Tensor:
    """Windows for `CoincidentFilters`, from whitened spectra `(n, present detectors, FREQUENCIES)`.

    `sensitivity` is 1 / ASD, and zero outside the band. A noise curve is an estimate and noise drifts, so
    both are scaled by the noise level that follows the merger.
    """
    series = noise.white_series(white)
    level, whitening = _noise_level(series, sensitivity), 2 / RATE * _smoothed(sensitivity)[:, ::DURATION]
    rows = torch.cat([series[..., _KEPT], whitening.expand(len(series), -1, -1)], dim=-1) / level
    windows = rows.new_zeros(len(rows), len(DETECTORS), rows.shape[-1])
    windows[:, present] = rows
    return windows


def unsuited(segment: Segment) -> str | None:
    """Why the network cannot read this segment."""
    if others := set(segment.detectors).difference(DETECTORS):
        return f"the network knows {', '.join(DETECTORS)}, and not {min(others)}"
    if segment.duration != DURATION or segment.frequencies[0] != FREQUENCIES[BAND.start]:
        return f"the network reads {DURATION} s from {FREQUENCIES[BAND.start]:g} Hz"
    if not LOWEST_CUT <= segment.frequencies[-1] <= FREQUENCIES[-1]:
        return f"the network needs the band up to {LOWEST_CUT:g} Hz, and so 512 samples a second"
    if segment.bands[:, 0].max() > _LATEST_START or segment.bands[:, 1].min() < LOWEST_CUT - 2:
        causes = "".join(f"; {note}" for note in segment.notes)
        return f"the network needs the band from {_LATEST_START:g} to {LOWEST_CUT:g} Hz{causes}"
    return None


def window_of(segment: Segment) -> Tensor:
    """A batch of one window."""
    white, sensitivity = _whitened(segment)
    return cut_windows(white[None], sensitivity, [DETECTORS.index(name) for name in segment.detectors])


def _whitened(segment: Segment) -> tuple[Tensor, Tensor]:
    white = torch.zeros(len(segment.detectors), len(FREQUENCIES), dtype=torch.complex64)
    sensitivity, bins = torch.zeros(white.shape), segment.bins
    white[:, bins] = torch.from_numpy(segment.strain * segment.whitening).to(torch.complex64)
    sensitivity[:, bins] = torch.from_numpy(segment.heard * segment.psd**-0.5).float()
    white[:, -1] = sensitivity[:, -1] = 0
    return white, sensitivity


def _noise_level(series: Tensor, sensitivity: Tensor) -> Tensor:
    """The amplitude of the whitened noise after the merger, which is 1 under a true PSD."""
    nominal = (sensitivity > 0).float().mean(dim=-1, keepdim=True)
    power = series[..., _AFTERWARDS].square().clamp(max=_GLITCH).mean(dim=-1, keepdim=True) / nominal
    return torch.where(power > _NOISELESS, power, 1).sqrt()


def _smoothed(sensitivity: Tensor) -> Tensor:
    """To the resolution of one second."""
    return F.avg_pool1d(sensitivity, DURATION + 1, 1, DURATION // 2)
