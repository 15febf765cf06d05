"""The posterior network's input, cut from four seconds of whitened strain, real or simulated alike."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from gravibert.data.cache.placement import MERGER_FRACTION
from gravibert.data.segment import AFTER_MERGER, Layout
from gravibert.likelihood.aligned import Segment
from gravibert.physics import noise
from gravibert.physics.parameters import DETECTORS


@dataclass(frozen=True)
class Window:
    """Where a posterior network's input lies in time and frequency.

    Attributes:
        sample_rate: In Hz.
        duration: The seconds of whitened strain that the network reads.
        merger_time: The seconds from the window's start to `gps`.
        segment_duration: The seconds of strain that are whitened before the window is cut from them.
        minimum_frequency: The start of the band, in Hz.
        maximum_frequency: The end of the band, in Hz.
    """

    sample_rate: int
    duration: int
    merger_time: float
    segment_duration: int
    minimum_frequency: float
    maximum_frequency: float

    def layout(self, gps: float) -> Layout:
        """The segment from which this window is cut for a merger at `gps`."""
        return Layout(gps, self.segment_duration, self.minimum_frequency, self.maximum_frequency)


RATE = 1024
"""The sample rate of the whitened strain, in Hz."""
DURATION = 4
"""The length of the segment from which a window is cut, in seconds."""
WINDOW = Window(
    sample_rate=RATE,
    duration=1,
    merger_time=MERGER_FRACTION,
    segment_duration=DURATION,
    minimum_frequency=20.0,
    maximum_frequency=RATE / 2,
)
"""The window that this module cuts."""
MERGER = DURATION - AFTER_MERGER
"""The seconds from the segment's start to `gps`."""
FREQUENCIES = np.arange(RATE * DURATION // 2 + 1, dtype=np.float64) / DURATION
"""The frequencies of the segment's whole spectrum, in Hz."""
BAND = slice(round(WINDOW.minimum_frequency * DURATION), -1)
"""The part of `FREQUENCIES` that holds data. The Nyquist frequency is left out."""
LOWEST_CUT = 230.0
"""The band of slowly sampled strain ends early. It must reach at least this frequency, in Hz."""

_LATEST_START = 30.0  # in Hz: the noise curves of the training data leave almost no signal below this
_START = MERGER - WINDOW.merger_time
_KEPT = slice(round(_START * RATE), round((_START + WINDOW.duration) * RATE))
_AFTERWARDS = slice(round((MERGER + 0.25) * RATE), round((MERGER + 1.75) * RATE))
_NOISELESS = 0.05  # whitened strain with less power than this is taken for an injection without noise
_GLITCH = 16.0  # squared samples count no higher than this towards the noise level


def crop(white: Tensor) -> Tensor:
    """The time series of the window around the merger, from whitened spectra at `FREQUENCIES`."""
    return noise.white_series(white)[..., _KEPT]


def cut_windows(white: Tensor, sensitivity: Tensor, present: list[int]) -> Tensor:
    """The network's input `(n, DETECTORS, samples + bins)`: whitened strain, then its whitening filter.

    A noise curve is only an estimate, and noise drifts. So both parts are divided by the noise level that is
    measured after the merger. The rows of absent detectors are zero.

    Args:
        white: Whitened spectra `(n, present detectors, FREQUENCIES)`.
        sensitivity: `1 / ASD`, `(present detectors, FREQUENCIES)`. It is zero outside the band.
        present: The index in `DETECTORS` of each detector that has data.
    """
    series = noise.white_series(white)
    level, whitening = _noise_level(series, sensitivity), 2 / RATE * _smoothed(sensitivity)[:, ::DURATION]
    rows = torch.cat([series[..., _KEPT], whitening.expand(len(series), -1, -1)], dim=-1) / level
    windows = rows.new_zeros(len(rows), len(DETECTORS), rows.shape[-1])
    windows[:, present] = rows
    return windows


def unsuited(segment: Segment) -> str | None:
    """Why the network cannot read this segment, or None if it can."""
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
    """The network's input for a segment that is not `unsuited`, as a batch of one window."""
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
    """The sensitivity, averaged to the frequency resolution of a one-second window."""
    return F.avg_pool1d(sensitivity, DURATION + 1, 1, DURATION // 2)
