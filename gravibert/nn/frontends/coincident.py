"""A front end of matched filters for a network of detectors, each with its own noise curve.

The bank is searched for a coincident peak. Each detector's strain is moved to its own peak and turned to
its phase, and all are added into one stream, which holds nearly all they know of the masses and spins.
The transformer gets these tokens:

- how far each template's network SNR lies below the best;
- the stream, in the leading components of training signals;
- what the best template leaves unexplained in each band, the noise there, and which template that was;
- each detector's SNR, sensitivity, time and phase, which hold the distance and the direction.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from gravibert.nn.frontends.bank import FilterBank, chunk_size, flat, select, shortfalls, vertex
from gravibert.physics import noise
from gravibert.physics.coincidence import coincident_peaks
from gravibert.physics.parameters import DETECTORS
from gravibert.settings import Matched, Observing, Protocol

# In seconds: light's time over the Earth's radius, plus how far a template's peak can lie from the signal's.
_SEARCH_MARGIN = 0.035
_ROWS = 16  # spectra whose search stays in a CPU's cache
_BLOCK = 4  # neighbouring lags, of which only the highest power is kept
# How many blocks each detector's peak may lie from the time at which the wave is midway between LIGO's sites.
_BLOCKS_APART = {"H1": 1, "L1": 1, "V1": 3}
_DETECTOR_FEATURES = 11  # that `_geometry` gives for each detector
_TRIGGER_FEATURES = 6  # that `_overall` gives
_GEOMETRY = _DETECTOR_FEATURES * len(DETECTORS) + _TRIGGER_FEATURES


class Trigger(NamedTuple):
    """What the search found in each window. All but `snrs` have the shape `(n,)`.

    Args:
        best: The index of the best template.
        snr: Its observed SNR over the network: the root of the sum of the detectors' squared SNRs.
        time: The time of the merger in the loudest detector, in seconds from `gps`.
        distance: The distance in Mpc that gives this SNR, if the source were face-on and overhead.
        snrs: The highest network SNR of every template, `(n, templates)`.
    """

    best: Tensor
    snr: Tensor
    time: Tensor
    distance: Tensor
    snrs: Tensor

    def within(self, observing: Observing) -> Tensor:
        """Whether each trigger's SNR lies in the range that the network is trained for, as `(n,)`.

        Args:
            observing: Gives `min_snr` and `max_snr`.
        """
        return (observing.min_snr <= self.snr) & (self.snr <= observing.max_snr)


class CoincidentFilters(FilterBank):
    """Matched filters for a network of detectors. They make four tokens of a window.

    Windows have the shape `(n, detectors, samples + bins)`. Each detector's row holds its whitened strain and
    then the filter that whitened it. The row of an absent detector is zero.

    Args:
        settings: The numbers of templates, components and bands, and the highest frequency.
        protocol: The window that the strain comes in.
        width: The number of channels of a token.
    """

    sources: Tensor  # (templates, 4): chirp_mass, mass_ratio, chi_eff, luminosity_distance at an SNR of 1

    def __init__(self, settings: Matched, protocol: Protocol, width: int) -> None:
        sizes = [2 * settings.templates + 1, settings.components, 5 * settings.bands, _GEOMETRY]
        super().__init__(settings, protocol, width, sizes, _SEARCH_MARGIN)
        self.register_buffer("sources", torch.ones(settings.templates, 4))

    def forward(self, strain: Tensor, lengths: Tensor) -> Tensor:
        """The tokens, as `(n, tokens, width)`.

        Args:
            strain: Windows `(n, detectors, samples + bins)`, as the class describes them.
            lengths: Not used, since these windows have no padding.
        """
        trigger, features = self.search(strain)
        return self.read(trigger.best, features)

    def search(self, windows: Tensor) -> tuple[Trigger, list[Tensor]]:
        """Search the bank. Returns the trigger, and each token's features `(n, size)`, without gradients.

        Args:
            windows: `(n, detectors, samples + bins)`, as the class describes them.
        """
        chunks = windows.split(chunk_size(windows))
        triggers, features = zip(*map(self._search, chunks), strict=True)
        return Trigger(*map(torch.cat, zip(*triggers, strict=True))), list(
            map(torch.cat, zip(*features, strict=True))
        )

    def hide(self, strain: Tensor, hidden: Tensor) -> Tensor:
        """The windows with the hidden samples set to zero in every detector. The filters stay as they are.

        Args:
            strain: Windows `(n, detectors, samples + bins)`.
            hidden: `(n, samples)`, true where a sample is hidden.
        """
        return strain * ~F.pad(hidden, (0, strain.shape[-1] - hidden.shape[-1]))[:, None]

    @torch.no_grad()
    def fit(self, clean: Tensor, lengths: Tensor, sources: Tensor) -> None:
        """Choose the templates from training signals, and keep the parameters of each.

        Args:
            clean: Signals without noise in one detector, `(n, samples)` in physical units.
            lengths: Not used, since these windows have no padding.
            sources: `(n, 4)`: their `chirp_mass`, `mass_ratio`, `chi_eff` and `luminosity_distance`.
        """
        white = noise.whiten(clean, self.whitening)
        snr = noise.optimal_snr(white)
        picks = self.choose(white / snr[:, None])
        self.sources.copy_(sources[picks])
        self.sources[:, 3] *= snr[picks]

    @torch.no_grad()
    def _search(self, windows: Tensor) -> tuple[Trigger, list[Tensor]]:
        """Search one chunk. The convolution with the whole bank follows autocast; the rest is in float32."""
        with torch.autocast(windows.device.type, enabled=False):
            filtered, gain = self._filtered(windows)
            norms = (gain.square() @ self.templates.square().sum(dim=-1).T).sqrt()
        snrs = self._network_snrs(filtered, norms)
        with torch.autocast(windows.device.type, enabled=False):
            best = snrs.argmax(dim=1)
            norm = select(norms, best)
            aligned, overlaps, lags = self._aligned(filtered, best, norm)
            snr = overlaps.abs().norm(dim=1).clamp(min=1e-3)
            time = select(lags, overlaps.abs().argmax(dim=1))
            trigger = Trigger(best, snr, time, self.sources[best, 3] * norm.norm(dim=1) / snr, snrs)
            shares = overlaps * _inverse(norm) / snr[:, None]
            geometry = torch.cat(
                [self._overall(trigger), *_geometry(overlaps, norm, lags - time[:, None])], dim=1
            )
            return trigger, [
                shortfalls(snrs, snr[:, None]),
                *self._stream(aligned, gain, shares, trigger),
                geometry,
            ]

    def _filtered(self, windows: Tensor) -> tuple[Tensor, Tensor]:
        """The spectra to multiply with a template, and the gain: each detector's filter over the bank's own.

        Templates are whitened with the bank's filter. The gain in the spectra makes up for the difference.
        """
        series, whitening = windows.tensor_split([self.protocol.samples], dim=-1)
        bins = len(self.whitening)
        gain = torch.where(self.whitening > 0, whitening[..., :bins] / self.whitening, 0)
        return noise.white_spectrum(series)[..., :bins] * gain, gain

    def _aligned(self, filtered: Tensor, best: Tensor, norm: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each detector's spectrum with its peak moved to time 0, its complex SNR there, and the lag."""
        conjugate = torch.view_as_complex(self.templates[best]).conj()[:, None]
        lags = self._lags(filtered * conjugate, _inverse(norm), self.peaks[best])
        times = self.peaks[best, None] + lags
        aligned = filtered * noise.phase_ramp(-times, torch.zeros_like(times), self.frequencies)
        return aligned, (aligned * conjugate).sum(dim=-1) * _inverse(norm), lags

    def _stream(self, aligned: Tensor, gain: Tensor, shares: Tensor, trigger: Trigger) -> list[Tensor]:
        """Add the detectors into one white stream of SNR 10, and return two tokens' features."""
        template = torch.view_as_complex(self.templates[trigger.best])
        weight = (shares.abs()[..., None] * gain).square().sum(dim=1).sqrt()
        stream = (shares.conj()[..., None] * aligned).sum(dim=1) * (
            10 / trigger.snr[:, None] / weight.clamp(min=1e-6)
        )
        unexplained = torch.view_as_real((stream - 10 * weight * template) * template.sgn().conj())
        level = (weight @ F.normalize(self.bands, p=1).T + 0.05).log()
        return [flat(stream) @ self.basis.T, torch.cat([(self.bands @ unexplained).flatten(1), level], dim=1)]

    def _overall(self, trigger: Trigger) -> Tensor:
        """Features of the trigger as a whole: its SNR, time and distance, and its template's parameters."""
        mass, ratio, spin, _ = self.sources[trigger.best].T
        size = (trigger.snr / 12).log(), 10 * trigger.time, (trigger.distance / 5000).log()
        return torch.stack([*size, (mass / 40).log(), ratio, spin], dim=1)

    def _network_snrs(self, filtered: Tensor, norms: Tensor) -> Tensor:
        """Each template's highest SNR over the network, from the peaks in blocks of a few lags."""
        power = self._block_power(filtered) / norms[:, :, None].square().clamp(min=1e-12)
        nearby = (
            F.pad(each, (0, 0, apart, apart)).unfold(1, 2 * apart + 1, 1).amax(dim=-1)
            for each, apart in zip(power.unbind(1), _BLOCKS_APART.values(), strict=True)
        )
        return torch.stack(list(nearby)).sum(dim=0).amax(dim=1).sqrt()

    def _block_power(self, filtered: Tensor) -> Tensor:
        """The highest power in each block of lags, as `(n, detectors, blocks, templates)`."""

        def peaks(rows: Tensor) -> Tensor:
            return self.power(rows).unfold(1, _BLOCK, _BLOCK).amax(dim=-1)

        if not filtered.is_cpu:  # absent detectors give zeros, and leaving them out would wait for the GPU
            return peaks(filtered.flatten(0, 1)).unflatten(0, filtered.shape[:2])
        present = filtered.any(dim=-1)
        highest = torch.cat([peaks(rows) for rows in filtered[present].split(_ROWS)])
        power = highest.new_zeros(*present.shape, *highest.shape[1:])
        power[present] = highest
        return power

    def _lags(self, products: Tensor, scale: Tensor, peak: Tensor) -> Tensor:
        """When the best template peaks in each detector, in seconds after its place in the window."""
        size, step = 2 * self.taps, self.step / 2
        index = (peak / step).round().long()[:, None, None]
        index = index + torch.arange(-2 * self.reach, 2 * self.reach + 1, device=index.device)
        series = torch.fft.ifft(products, size).take_along_dim(index % size, dim=-1)
        power = (series.real.square() + series.imag.square()) * (size * scale[..., None]).square()
        return (index[..., 0] + vertex(power, coincident_peaks(power, step)[1])) * step - peak[:, None]


def _inverse(norms: Tensor) -> Tensor:
    """1 / norms, or zero for a detector that is absent."""
    return torch.where(norms > 0, 1 / norms, 0)


def _geometry(overlaps: Tensor, norms: Tensor, delays: Tensor) -> list[Tensor]:
    """Features `(n, detectors)` of each detector, and of its pair with the next; zero where one is absent."""
    present, snrs = norms > 0, overlaps.abs()
    response = F.normalize(snrs / norms.clamp(min=1e-6))
    own = [
        torch.ones_like(snrs),
        2 * F.normalize(snrs),
        snrs.log1p() - 2,
        2 * F.normalize(norms),
        norms.clamp(min=1e-3).log(),
        2 * response,
        80 * delays,
        delays == 0,
    ]
    turn = overlaps.sgn() * overlaps.sgn().roll(1, dims=1).conj()
    paired = [turn.real, turn.imag, 100 * (delays - delays.roll(1, dims=1))]
    return [each * present for each in own] + [each * (present & present.roll(1, dims=1)) for each in paired]
