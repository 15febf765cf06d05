"""A matched-filter search of the whole window, with templates inside the training range and around it."""

from dataclasses import astuple, dataclass
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gravibert.physics import noise
from gravibert.settings import Protocol
from gravibert.trained.scope.chirps import RINGDOWN, Sources, spread, table, templates

#: An array of real numbers, usually one for each window or for each template.
Values = NDArray[np.float64]

# The numbers of templates in the small banks that are tried before the whole bank.
_QUICK_SIZES = 24, 96, 384
# The search goes up to twice a frequency below which each template in the training range has this fraction of
# its power.
_BAND_SHARE = 0.9
# The number of SNR samples that are computed at once, which is few enough to stay in a CPU's cache.
_AT_ONCE = 2**18
# The seconds by which two templates may disagree on the time of one merger.
_TIME_SLACK = 0.01
# The time, in units of the total mass, by which two approximants may disagree on it.
_MERGER_SLACK = 25
# Under padding, the factor by which they may disagree on the length of the inspiral or of the ringdown.
_LENGTH_SLACK = 1.25


class Found(NamedTuple):
    """What the search found in each window.

    Attributes:
        snr: The matched-filter SNR of the best template, over the whole band.
        time: The time of its merger, in seconds from the window's start.
        mass_1: Its heavier mass, in solar masses.
        mass_2: Its lighter mass.
        chirp_mass: Its chirp mass.
        spin: The aligned spin of both its bodies.
        misplaced: The squared SNR that is lost by allowing only mergers that lie where training put them.
        outside: The squared SNR that is further lost by allowing only sources in the training range.
        residual: The whitened spectrum, with the best template subtracted.
    """

    snr: Values
    time: Values
    mass_1: Values
    mass_2: Values
    chirp_mass: Values
    spin: Values
    misplaced: Values
    outside: Values
    residual: Tensor


@dataclass(frozen=True)
class TemplateBank:
    """The templates with which windows are searched, both inside the training range and around it.

    Attributes:
        protocol: The protocol of the training data.
        sources: The binary of each template.
        inside: Whether each lies inside the training range.
        spectra: Their whitened spectra, with unit norm and the merger at time 0.
        mergers: The time at which the protocol would put each merger, in seconds from the window's start.
    """

    protocol: Protocol
    sources: Sources
    inside: NDArray[np.bool_]
    spectra: Tensor
    mergers: Values

    @cached_property
    def filters(self) -> Tensor:
        """The conjugated spectra, cut to the band that `_BAND_SHARE` sets and normalised again."""
        size, limit, inner = 16, self.spectra.shape[1], self.spectra[np.flatnonzero(self.inside)]
        while 2 * size <= limit and noise.optimal_snr(inner[:, :size]).min() ** 2 < _BAND_SHARE:
            size *= 2
        band = self.spectra[:, : min(2 * size, limit)]
        return (band / noise.optimal_snr(band).clamp(min=1e-6)[:, None]).conj().resolve_conj()

    @cached_property
    def quick(self) -> list["TemplateBank"]:
        """Small banks of growing size that fit most sources. A quarter of each lies outside the range."""
        sizes = [size for size in _QUICK_SIZES if size < self.inside.sum()]
        most = max(sizes, default=0) // 4
        inner, outer = self._most_useful(self.inside, 3 * most), self._most_useful(~self.inside, most)
        return [self._subset(np.concatenate([inner[: size * 3 // 4], outer[: size // 4]])) for size in sizes]

    def _most_useful(self, among: NDArray[np.bool_], count: int) -> NDArray[np.int64]:
        """Choose templates greedily, so that each adds most to the match with sources of uniform masses."""
        rows = np.flatnonzero(among)
        filters = self.filters[rows]
        gains = (filters @ filters.mH).abs().square_().square_().square_().numpy()
        gains *= self.sources.chirp_masses[rows].clip(max=self.protocol.mass_max) ** 2
        totals, order = gains.sum(axis=1), []
        for _ in range(min(count, len(rows))):
            order.append(pick := totals.argmax())
            helped = np.flatnonzero(gains[pick] > 0)
            gained = np.minimum(gains[:, helped], gains[pick, helped])
            gains[:, helped] -= gained
            totals -= gained.sum(axis=1)
        return rows[order]

    def _subset(self, rows: NDArray[np.int64]) -> "TemplateBank":
        return TemplateBank(
            self.protocol, self.sources.take(rows), self.inside[rows], self.spectra[rows], self.mergers[rows]
        )

    def search(self, white: Tensor, lengths: NDArray[np.int64]) -> Found:
        """Find the template, time and phase that fit each window best.

        Args:
            white: The whitened spectra, with shape `(windows, frequencies)`.
            lengths: The number of samples in each window before its padding.
        """
        pieces = white.split(max(_AT_ONCE // self.filters.numel(), 1))
        power, times = map(np.concatenate, zip(*map(self._peaks, pieces), strict=True))
        best, highest = power.argmax(axis=1), power.max(axis=1)
        time = times[np.arange(len(best)), best]
        frequencies = torch.arange(white.shape[1]) / self.protocol.duration
        fit = self.spectra[best] * noise.phase_ramp(
            torch.from_numpy(time).float(), torch.zeros(1), frequencies
        )
        overlap = torch.linalg.vecdot(fit, white)
        placed = power * self._placed(times, lengths)
        mass_1, mass_2 = self.sources.masses
        return Found(
            overlap.abs().double().numpy(),
            time,
            mass_1[best],
            mass_2[best],
            self.sources.chirp_masses[best],
            table()["spins"][self.sources.shapes[best]],
            highest - placed.max(axis=1),
            placed.max(axis=1) - (placed * self.inside).max(axis=1),
            torch.addcmul(white, fit, overlap[:, None], value=-1),
        )

    def _peaks(self, white: Tensor) -> tuple[Values, Values]:
        """Each template's highest SNR squared, and its time, from a Gaussian through three samples."""
        size = self.filters.shape[1]
        series = torch.fft.ifft(white[:, None, :size] * self.filters, norm="forward")
        modulus = np.abs(series.numpy())
        index = modulus.argmax(axis=2)[..., None]
        around = np.take_along_axis(modulus, (index + np.arange(-1, 2)) % size, axis=2)
        before, top, after = np.moveaxis(np.log(around.astype(float).clip(min=1e-30)), 2, 0)
        offset = (after - before) / (2 * (2 * top - before - after).clip(min=1e-6))
        times = (index[..., 0] + offset) * self.protocol.duration / size
        return np.exp(2 * top + offset * (after - before) / 2), times

    def _placed(self, times: Values, lengths: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Whether each template's merger lies where the protocol could have put it."""
        protocol, half = self.protocol, self.protocol.duration / 2
        offsets = (times - self.mergers + half) % protocol.duration - half
        if not protocol.padded:
            return abs(offsets) <= protocol.time_shift + _TIME_SLACK + _MERGER_SLACK * self.sources.time_units
        inspirals = self.mergers + offsets
        ringdowns = lengths[:, None] / protocol.sample_rate - inspirals
        return _similar(inspirals, self.mergers) & _similar(ringdowns, RINGDOWN * self.sources.time_units)


def _similar(seconds: Values, expected: Values) -> NDArray[np.bool_]:
    return (seconds > expected / _LENGTH_SLACK - _TIME_SLACK) & (
        seconds < expected * _LENGTH_SLACK + _TIME_SLACK
    )


def whole_bank(protocol: Protocol, whitening: Tensor) -> TemplateBank:
    """The bank of all templates for a protocol and a noise curve. The last two banks are cached.

    Args:
        protocol: The protocol of the training data.
        whitening: The filter of the training curve, from `noise.whitening_filter`.
    """
    return _whole_bank(astuple(protocol), tuple(whitening.tolist()))


@lru_cache(maxsize=2)
def _whole_bank(settings: tuple[Any, ...], whitening: tuple[float, ...]) -> TemplateBank:
    protocol = Protocol(*settings)
    within, around = spread(protocol, inside=True), spread(protocol, inside=False)
    sources = Sources(
        np.append(within.shapes, around.shapes), np.append(within.total_masses, around.total_masses)
    )
    inside = np.arange(len(sources.shapes)) < len(within.shapes)
    return TemplateBank(protocol, sources, inside, *templates(sources, protocol, torch.tensor(whitening)))
