"""What the matched-filter front ends share: templates chosen from training signals, and their search."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gravibert.nn.components import leading_components
from gravibert.nn.frontends.base import FrontEnd
from gravibert.physics import noise
from gravibert.settings import Matched, Protocol

_CPU_CHUNK = 64  # signals whose search stays in a CPU's cache
_GPU_CHUNK = 512  # a search keeps nothing for gradients, so sizing a pass does not count its memory


class FilterBank(FrontEnd):
    frequencies: Tensor
    templates: Tensor  # (templates, bins, 2): unit-norm whitened spectra, with the peak at time 0 and phase 0
    peaks: Tensor  # (templates,): where that peak lies in the window, in s
    kernels: Tensor  # (2 templates, taps): the lower half of the band in time, in both quadratures
    basis: Tensor  # (components, 2 bins)
    bands: Tensor  # (bands, bins)

    def __init__(
        self, settings: Matched, protocol: Protocol, width: int, sizes: list[int], margin: float
    ) -> None:
        """`sizes` counts each token's features. The search goes `margin` s beyond the time shift."""
        super().__init__(protocol, settings.lowpass)
        self.protocol, count, bins = protocol, settings.templates, len(self.whitening)
        self.taps = 2 * (bins // 2)
        self.step = protocol.duration / self.taps
        self.reach = min(math.ceil((protocol.time_shift + margin) / self.step), self.taps // 2)
        self.register_buffer("frequencies", torch.arange(bins) / protocol.duration, persistent=False)
        self.register_buffer("templates", torch.zeros(count, bins, 2))
        self.register_buffer("peaks", torch.zeros(count))
        self.register_buffer("kernels", torch.zeros(2 * count, self.taps))
        self.register_buffer("basis", torch.zeros(settings.components, 2 * bins))
        self.register_buffer("bands", torch.zeros(settings.bands, bins))
        self.identity = nn.Embedding(count, 2 * settings.bands)
        self.readers = nn.ModuleList(nn.Linear(size, width) for size in sizes)
        self.tokens, self.channels = len(sizes), width

    def read(self, best: Tensor, features: list[Tensor]) -> Tensor:
        """A token for each group of features. The third also learns which template was the best."""
        features = [*features[:2], torch.cat([features[2], self.identity(best)], dim=1), *features[3:]]
        return F.gelu(torch.stack([read(x) for read, x in zip(self.readers, features, strict=True)], dim=1))

    def pool(self, mask: Tensor) -> Tensor:
        return mask.any(dim=1, keepdim=True).expand(-1, self.tokens)  # every token sees the whole window

    def power(self, white: Tensor) -> Tensor:
        """Each template's SNR squared in the lower half of the band, as `(n, lags, templates)`."""
        series = noise.white_series(white[:, : self.taps // 2 + 1])
        if torch.is_autocast_enabled(series.device.type):  # before the lags multiply its size
            series = series.to(torch.get_autocast_dtype(series.device.type))
        shifts = F.pad(series, (self.reach, self.reach), mode="circular").unfold(1, self.taps, 1).contiguous()
        real, imaginary = F.linear(shifts, self.kernels).float().chunk(2, dim=-1)
        return torch.addcmul(real.square(), imaginary, imaginary)

    def choose(self, white: Tensor) -> list[int]:
        """Draw each template from the unit-norm signals that earlier ones match poorly; return their rows."""
        centred, peaks = self._centred(white)
        series = noise.white_series(white[:, : self.taps // 2 + 1])
        spectra, match = torch.fft.rfft(F.normalize(series)), white.real.new_zeros(len(white))
        lags, picks = torch.arange(-self.reach, self.reach + 1, device=white.device), []
        for _ in self.templates:
            picks.append(pick := int(torch.multinomial((1 - match).clamp(min=1e-6), 1)))
            overlaps = torch.fft.ifft(2 * spectra * spectra[pick].conj(), self.taps)[:, lags]
            match = torch.maximum(match, torch.view_as_real(overlaps).square().sum(-1).amax(dim=1).sqrt())
        self.templates.copy_(torch.view_as_real(centred[picks]))
        self.peaks.copy_(peaks[picks])
        self._make_kernels()
        fit_basis(self.basis, centred)
        self._fit_bands(centred)
        return picks

    def set_whitening(self, whitening: Tensor) -> None:
        """Pretrained templates stay the same sources, as the new detector sees them."""
        before = self.whitening.clone()
        super().set_whitening(whitening)
        change = torch.where(before > 0, self.whitening / before, 0)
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
        phase = select(envelope, index).angle()
        return white * noise.phase_ramp(-peaks, -phase, self.frequencies), peaks

    def _fit_bands(self, centred: Tensor) -> None:
        """Bands of equal width in the integral of the signals' amplitude, each with unit noise."""
        amplitude = centred.abs().square().mean(dim=0).sqrt()
        band = (len(self.bands) * amplitude.cumsum(0) / amplitude.sum()).long().clamp(max=len(self.bands) - 1)
        self.bands.copy_(F.normalize(F.one_hot(band, len(self.bands)).T * amplitude))


def chunk_size(strain: Tensor) -> int:
    return _CPU_CHUNK if strain.is_cpu else _GPU_CHUNK


def select(values: Tensor, index: Tensor) -> Tensor:
    return values[torch.arange(len(index), device=index.device), ..., index]


def flat(spectra: Tensor) -> Tensor:
    return torch.view_as_real(spectra).flatten(1)


def fit_basis(basis: Tensor, spectra: Tensor) -> None:
    """The principal components of unit-norm spectra, scaled to give coefficients near 1 at SNR 10."""
    rows = flat(spectra)
    variances, directions = leading_components((rows.T @ rows).double() / len(rows), len(basis))
    basis[: len(variances)] = (directions / (1 + 100 * variances).sqrt()).T


def shortfalls(snr: Tensor, loudness: Tensor) -> Tensor:
    """How far each template's SNR lies below the best, as features of order 1."""
    below = (snr - snr.amax(dim=1, keepdim=True)) / loudness.clamp(min=1)
    return torch.cat([1 + 4 * below, 2 * (20 * below).exp(), loudness.log1p()], dim=1)


def vertex(series: Tensor, index: Tensor) -> Tensor:
    """The peak at `index` along the last axis, refined by a parabola through its neighbours."""
    index = index.clamp(1, series.shape[-1] - 2)
    before, top, after = series.gather(-1, torch.stack([index - 1, index, index + 1], dim=-1)).unbind(-1)
    return index + (0.5 * (after - before) / (2 * top - before - after).clamp(min=1e-6)).clamp(-1, 1)
