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
    """A bank of whitened templates, and the linear layers that turn what its search finds into tokens.

    The templates are empty until `choose` has picked them from training signals. Spectra are whitened as
    in `physics.noise`, and have `bins` frequencies, from 0 to `settings.lowpass`.

    Args:
        settings: The numbers of templates, components and bands, and the highest frequency.
        protocol: The window that the strain comes in.
        width: The number of channels of a token.
        sizes: The number of features of each token.
        margin: How far the search goes beyond the protocol's time shift, in seconds.
    """

    frequencies: Tensor  # (bins,), in Hz
    templates: Tensor  # (templates, bins, 2): unit-norm whitened spectra, with the peak at time 0 and phase 0
    peaks: Tensor  # (templates,): where that peak lies in the window, in s
    kernels: Tensor  # (2 templates, taps): the lower half of the band in time, in both quadratures
    basis: Tensor  # (components, 2 bins): the principal components of aligned training signals
    bands: Tensor  # (bands, bins): the weights that sum a spectrum over each frequency band

    def __init__(
        self, settings: Matched, protocol: Protocol, width: int, sizes: list[int], margin: float
    ) -> None:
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
        """A token for each group of features, as `(n, tokens, width)`.

        The third token also gets a learned embedding of the best template.

        Args:
            best: The index of each window's best template, `(n,)`.
            features: The features of each token, `(n, size)` each.
        """
        features = [*features[:2], torch.cat([features[2], self.identity(best)], dim=1), *features[3:]]
        return F.gelu(torch.stack([read(x) for read, x in zip(self.readers, features, strict=True)], dim=1))

    def pool(self, mask: Tensor) -> Tensor:
        """Mark all of a window's tokens if any sample is marked, since each token sees the whole window.

        Args:
            mask: The marked samples, `(n, samples)`. The result is `(n, tokens)`.
        """
        return mask.any(dim=1, keepdim=True).expand(-1, self.tokens)

    def power(self, white: Tensor) -> Tensor:
        """The squared matched-filter SNR of each template at each lag, as `(n, lags, templates)`.

        For a unit-norm template h this is |sum_f w(f) conj(h(f)) exp(2 pi i f lag)|^2. For speed, it
        uses only the lower half of the band, and is computed as a convolution in time.

        Args:
            white: The whitened spectra w, complex `(n, bins)`.
        """
        series = noise.white_series(white[:, : self.taps // 2 + 1])
        if torch.is_autocast_enabled(series.device.type):  # cast now, as unfolding makes a copy for each lag
            series = series.to(torch.get_autocast_dtype(series.device.type))
        shifts = F.pad(series, (self.reach, self.reach), mode="circular").unfold(1, self.taps, 1).contiguous()
        real, imaginary = F.linear(shifts, self.kernels).float().chunk(2, dim=-1)
        return torch.addcmul(real.square(), imaginary, imaginary)

    def choose(self, white: Tensor) -> list[int]:
        """Pick the templates from training signals, fit the basis and the bands, and return the picked rows.

        A signal is drawn with a probability proportional to 1 - match, where its match is its highest overlap
        with any earlier template, over time and phase. So templates go where the bank is still poor.

        Args:
            white: Whitened spectra of unit norm and without noise, complex `(n, bins)`.
        """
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
        """Change the detector. Each template stays the same source, as the new detector sees it.

        A template h becomes h W_new / W_old, scaled to unit norm.

        Args:
            whitening: The new whitening filter W_new, `(samples / 2 + 1,)`.
        """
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
        """Make bands that hold equal shares of the signals' amplitude, each with unit noise."""
        amplitude = centred.abs().square().mean(dim=0).sqrt()
        band = (len(self.bands) * amplitude.cumsum(0) / amplitude.sum()).long().clamp(max=len(self.bands) - 1)
        self.bands.copy_(F.normalize(F.one_hot(band, len(self.bands)).T * amplitude))


def chunk_size(strain: Tensor) -> int:
    """How many signals are searched at once.

    Args:
        strain: The signals, of which only the device matters.
    """
    return _CPU_CHUNK if strain.is_cpu else _GPU_CHUNK


def select(values: Tensor, index: Tensor) -> Tensor:
    """One entry along the last axis for each row: `values[i, ..., index[i]]`, as `(n, ...)`.

    Args:
        values: `(n, ..., choices)`.
        index: The choice for each row, `(n,)`.
    """
    return values[torch.arange(len(index), device=index.device), ..., index]


def flat(spectra: Tensor) -> Tensor:
    """Complex spectra as real features `(n, 2 bins)`, with real and imaginary parts in turn.

    Args:
        spectra: Complex `(n, bins)`.
    """
    return torch.view_as_real(spectra).flatten(1)


def fit_basis(basis: Tensor, spectra: Tensor) -> None:
    """Fill a basis with the leading principal components of spectra, whose mean is not removed.

    A component of variance v is divided by sqrt(1 + 100 v). That is the spread of its coefficient for a
    signal of SNR 10 in unit noise, so coefficients are near 1.

    Args:
        basis: `(components, 2 bins)`, which is overwritten.
        spectra: Whitened spectra of unit norm, complex `(n, bins)`.
    """
    rows = flat(spectra)
    variances, directions = leading_components((rows.T @ rows).double() / len(rows), len(basis))
    basis[: len(variances)] = (directions / (1 + 100 * variances).sqrt()).T


def shortfalls(snr: Tensor, loudness: Tensor) -> Tensor:
    """How far each template's SNR lies below the best, as `(n, 2 templates + 1)` features of order 1.

    With d = (snr - max snr) / max(loudness, 1), they are 1 + 4 d, 2 exp(20 d) and ln(1 + loudness).

    Args:
        snr: Each template's highest SNR, `(n, templates)`.
        loudness: The SNR of the best template, `(n, 1)`.
    """
    below = (snr - snr.amax(dim=1, keepdim=True)) / loudness.clamp(min=1)
    return torch.cat([1 + 4 * below, 2 * (20 * below).exp(), loudness.log1p()], dim=1)


def vertex(series: Tensor, index: Tensor) -> Tensor:
    """The position of a peak between samples, from the parabola through it and its two neighbours.

    That is i + (y[i+1] - y[i-1]) / (2 (2 y[i] - y[i-1] - y[i+1])), kept within one sample of i.

    Args:
        series: The values y, `(..., samples)`.
        index: The highest sample i, `(...)`. The result has the same shape.
    """
    index = index.clamp(1, series.shape[-1] - 2)
    before, top, after = series.gather(-1, torch.stack([index - 1, index, index + 1], dim=-1)).unbind(-1)
    return index + (0.5 * (after - before) / (2 * top - before - after).clamp(min=1e-6)).clamp(-1, 1)
