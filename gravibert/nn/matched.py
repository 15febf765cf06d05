"""A front end of matched filters, which takes time and phase out of the problem.

One convolution with a bank of whitened templates finds the best template, time and phase. The strain is
then moved to that time and turned to that phase, where it is a smooth function of the source, and is
described to the transformer by these tokens:

- how far each template's SNR lies below the best;
- the aligned strain, in the leading components of aligned training signals;
- what the best template leaves unexplained in each frequency band, and which template that was;
- only under padding, where they depend on the source: the time, the phase and the unpadded length;
- only under padding: the strain as it lies, in the leading components of training signals.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gravibert.nn.frontend import FrontEnd
from gravibert.physics import noise
from gravibert.settings import Matched, Protocol

_SEARCH_MARGIN = 0.012  # s beyond the protocol's time shift
_CHUNK = 64  # signals whose search stays in a CPU's cache
_OCTAVES = 8  # of sines and cosines that spell out a time


class MatchedFilters(FrontEnd):
    frequencies: Tensor
    templates: Tensor  # (templates, bins, 2): unit-norm whitened spectra, with the peak at time 0 and phase 0
    peaks: Tensor  # (templates,): where that peak lies in the window, in s
    kernels: Tensor  # (2 templates, taps): the lower half of the band in time, in both quadratures
    basis: Tensor  # (components, 2 bins)
    unaligned_basis: Tensor  # likewise
    bands: Tensor  # (bands, bins)

    def __init__(self, settings: Matched, protocol: Protocol, width: int) -> None:
        super().__init__(protocol, settings.lowpass)
        self.protocol, count, bins = protocol, settings.templates, len(self.whitening)
        self.taps = 2 * (bins // 2)
        self.step = protocol.duration / self.taps
        self.reach = min(math.ceil((protocol.time_shift + _SEARCH_MARGIN) / self.step), self.taps // 2)
        self.register_buffer("frequencies", torch.arange(bins) / protocol.duration, persistent=False)
        self.register_buffer("templates", torch.zeros(count, bins, 2))
        self.register_buffer("peaks", torch.zeros(count))
        self.register_buffer("kernels", torch.zeros(2 * count, self.taps))
        self.register_buffer("basis", torch.zeros(settings.components, 2 * bins))
        self.register_buffer("unaligned_basis", torch.zeros(settings.components * protocol.padded, 2 * bins))
        self.register_buffer("bands", torch.zeros(settings.bands, bins))
        self.identity = nn.Embedding(count, 2 * settings.bands)
        sizes = [2 * count + 1, settings.components, 4 * settings.bands]
        sizes += [4 + 4 * _OCTAVES, settings.components] if protocol.padded else []
        self.readers = nn.ModuleList(nn.Linear(size, width) for size in sizes)
        self.tokens, self.channels = len(sizes), width

    def forward(self, strain: Tensor, lengths: Tensor) -> Tensor:
        size = _CHUNK if strain.is_cpu else len(strain)
        pieces = map(self.describe, strain.split(size), lengths.split(size))
        best, *features = map(torch.cat, zip(*pieces, strict=True))
        features[2] = torch.cat([features[2], self.identity(best)], dim=1)
        return F.gelu(torch.stack([read(x) for read, x in zip(self.readers, features, strict=True)], dim=1))

    def pool(self, mask: Tensor) -> Tensor:
        return mask.any(dim=1, keepdim=True).expand(-1, self.tokens)  # every token sees the whole window

    @torch.no_grad()
    def describe(self, strain: Tensor, lengths: Tensor) -> list[Tensor]:
        """The best template's index, then the features of each token, all of order 1."""
        white = noise.whiten(strain, self.whitening)
        anchored = self._anchored(white, lengths)
        snr, best, lag = self._search(anchored)
        with torch.autocast(strain.device.type, enabled=False):
            time, template = self.peaks[best] + lag, torch.view_as_complex(self.templates[best])
            aligned = anchored * noise.phase_ramp(-time, torch.zeros_like(time), self.frequencies)
            overlap = (aligned * template.conj()).sum(dim=1, keepdim=True)
            turn, loudness = overlap.sgn(), overlap.abs()
            aligned *= turn.conj()
            unexplained = torch.view_as_real((aligned - loudness * template) * template.sgn().conj())
            below = (snr - snr.amax(dim=1, keepdim=True)) / loudness.clamp(min=1)
            features = [
                torch.cat([1 + 4 * below, 2 * (20 * below).exp(), loudness.log1p()], dim=1),
                _flat(aligned) @ self.basis.T,
                (self.bands @ unexplained).flatten(1),
            ]
            if self.protocol.padded:
                features += [self._placement(time, turn, lengths), _flat(white) @ self.unaligned_basis.T]
        return [best, *features]

    def _placement(self, time: Tensor, turn: Tensor, lengths: Tensor) -> Tensor:
        place = torch.stack([time / self.protocol.duration, lengths / self.protocol.samples], dim=1)
        waves = (place[..., None] * math.pi * 2 ** torch.arange(_OCTAVES, device=place.device)).flatten(1)
        return torch.cat([4 * place - 2, turn.real, turn.imag, waves.sin(), waves.cos()], dim=1)

    def _anchored(self, white: Tensor, lengths: Tensor) -> Tensor:
        """Padded strain, moved to the window's end: that is always near the merger."""
        if not self.protocol.padded:
            return white
        delay = (self.protocol.samples - lengths) / self.protocol.sample_rate
        return white * noise.phase_ramp(delay, torch.zeros_like(delay), self.frequencies)

    def _shifts(self, white: Tensor) -> Tensor:
        """The lower half of the band in time, at each lag of the search: `(n, lags, taps)`."""
        series = noise.white_series(white[:, : self.taps // 2 + 1])
        if torch.is_autocast_enabled(series.device.type):  # before the lags multiply its size
            series = series.to(torch.get_autocast_dtype(series.device.type))
        return F.pad(series, (self.reach, self.reach), mode="circular").unfold(1, self.taps, 1).contiguous()

    def _search(self, white: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each template's highest SNR; the best template; and its lag in s, refined by a parabola."""
        real, imaginary = F.linear(self._shifts(white), self.kernels).float().chunk(2, dim=-1)
        power = torch.addcmul(real.square(), imaginary, imaginary)
        highest = power.amax(dim=1)
        best = highest.argmax(dim=1)
        series = power[torch.arange(len(best)), :, best]
        index = series[:, 1:-1].argmax(dim=1, keepdim=True) + 1
        before, top, after = series.gather(1, torch.cat([index - 1, index, index + 1], dim=1)).T
        offset = (0.5 * (after - before) / (2 * top - before - after).clamp(min=1e-6)).clamp(-1, 1)
        return highest.sqrt(), best, (index[:, 0] - self.reach + offset) * self.step

    @torch.no_grad()
    def fit(self, clean: Tensor, lengths: Tensor) -> None:
        """Draw each template from the signals that earlier ones match poorly; then find the components."""
        white = noise.whiten(clean, self.whitening)
        white /= noise.optimal_snr(white)[:, None]
        if self.protocol.padded:
            _fit_basis(self.unaligned_basis, white)
        white = self._anchored(white, lengths)
        centred, peaks = self._centred(white)
        series = noise.white_series(white[:, : self.taps // 2 + 1])
        spectra, match = torch.fft.rfft(F.normalize(series)), torch.zeros(len(white))
        lags = torch.arange(-self.reach, self.reach + 1)
        for index in range(len(self.templates)):
            pick = int(torch.multinomial((1 - match).clamp(min=1e-6), 1))
            self.templates[index], self.peaks[index] = torch.view_as_real(centred[pick]), peaks[pick]
            overlaps = torch.fft.ifft(2 * spectra * spectra[pick].conj(), self.taps)[:, lags]
            match = torch.maximum(match, torch.view_as_real(overlaps).square().sum(-1).amax(dim=1).sqrt())
        self._make_kernels()
        _fit_basis(self.basis, centred)
        self._fit_bands(centred)

    def set_whitening(self, whitening: Tensor) -> None:
        """Pretrained templates stay the same sources, as the new detector sees them."""
        change = torch.where(self.whitening > 0, whitening[: len(self.whitening)] / self.whitening, 0)
        super().set_whitening(whitening)
        seen = self.templates * (change / change.max())[:, None]
        self.templates.copy_(F.normalize(seen.flatten(1)).view_as(seen))
        self._make_kernels()

    def _make_kernels(self) -> None:
        ramp = noise.phase_ramp(self.peaks, torch.zeros_like(self.peaks), self.frequencies)
        lower = (torch.view_as_complex(self.templates) * ramp)[:, : self.taps // 2 + 1]
        analytic = torch.fft.ifft(lower, self.taps)
        self.kernels.copy_(F.normalize(torch.cat([analytic.real, analytic.imag])))

    def _centred(self, white: Tensor) -> tuple[Tensor, Tensor]:
        """Spectra moved so that their envelope peaks at time 0 with phase 0, and how far they moved."""
        fine = 4 * self.taps
        envelope = torch.fft.ifft(white, fine)
        index = envelope.abs().argmax(dim=1)
        peaks = index * self.protocol.duration / fine
        phase = envelope[torch.arange(len(white)), index].angle()
        return white * noise.phase_ramp(-peaks, -phase, self.frequencies), peaks

    def _fit_bands(self, centred: Tensor) -> None:
        """Bands of equal width in the integral of the signals' amplitude, each with unit noise."""
        amplitude = centred.abs().square().mean(dim=0).sqrt()
        band = (len(self.bands) * amplitude.cumsum(0) / amplitude.sum()).long().clamp(max=len(self.bands) - 1)
        self.bands.copy_(F.normalize(F.one_hot(band, len(self.bands)).T * amplitude))


def _flat(spectra: Tensor) -> Tensor:
    return torch.view_as_real(spectra).flatten(1)


def _fit_basis(basis: Tensor, spectra: Tensor) -> None:
    """The principal components of unit-norm spectra, scaled to give coefficients near 1 at SNR 10."""
    flat = _flat(spectra)
    variance, directions = torch.linalg.eigh((flat.T @ flat).double() / len(flat))
    count = min(len(basis), len(variance))
    basis[:count] = (directions / (1 + 100 * variance).sqrt()).T.flip(0)[:count]
