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
from torch import Tensor

from gravibert.nn.frontends.bank import FilterBank, chunk_size, fit_basis, flat, select, shortfalls, vertex
from gravibert.physics import noise
from gravibert.settings import Matched, Protocol

_SEARCH_MARGIN = 0.012  # seconds beyond the protocol's time shift
_OCTAVES = 8  # a time is encoded as sines and cosines at so many frequencies, each twice the last


class MatchedFilters(FilterBank):
    """Matched filters for one detector. They make three tokens of a window, or five if it is padded.

    Args:
        settings: The numbers of templates, components and bands, and the highest frequency.
        protocol: The window that the strain comes in.
        width: The number of channels of a token.
    """

    unaligned_basis: Tensor  # (components, 2 bins)

    def __init__(self, settings: Matched, protocol: Protocol, width: int) -> None:
        sizes = [2 * settings.templates + 1, settings.components, 4 * settings.bands]
        sizes += [4 + 4 * _OCTAVES, settings.components] if protocol.padded else []
        super().__init__(settings, protocol, width, sizes, _SEARCH_MARGIN)
        self.register_buffer(
            "unaligned_basis", torch.zeros_like(self.basis[: None if protocol.padded else 0])
        )

    def forward(self, strain: Tensor, lengths: Tensor) -> Tensor:
        """The tokens, as `(n, tokens, width)`.

        Args:
            strain: Physical strain, `(n, samples)`.
            lengths: `(n,)`, the number of samples in each window that are not padding.
        """
        size = chunk_size(strain)
        pieces = map(self.describe, strain.split(size), lengths.split(size))
        best, *features = map(torch.cat, zip(*pieces, strict=True))
        return self.read(best, features)

    @torch.no_grad()
    def describe(self, strain: Tensor, lengths: Tensor) -> list[Tensor]:
        """Search the bank. Returns the best template's index `(n,)`, then each token's features `(n, size)`.

        All features are of order 1, and none has a gradient.

        Args:
            strain: Physical strain, `(n, samples)`.
            lengths: `(n,)`, the number of samples in each window that are not padding.
        """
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
            features = [
                shortfalls(snr, loudness),
                flat(aligned) @ self.basis.T,
                (self.bands @ unexplained).flatten(1),
            ]
            if self.protocol.padded:
                features += [self._placement(time, turn, lengths), flat(white) @ self.unaligned_basis.T]
        return [best, *features]

    def _placement(self, time: Tensor, turn: Tensor, lengths: Tensor) -> Tensor:
        place = torch.stack([time / self.protocol.duration, lengths / self.protocol.samples], dim=1)
        waves = (place[..., None] * math.pi * 2 ** torch.arange(_OCTAVES, device=place.device)).flatten(1)
        return torch.cat([4 * place - 2, turn.real, turn.imag, waves.sin(), waves.cos()], dim=1)

    def _anchored(self, white: Tensor, lengths: Tensor) -> Tensor:
        """Move padded strain so that it ends where the window ends. Its merger is then always near there."""
        if not self.protocol.padded:
            return white
        delay = (self.protocol.samples - lengths) / self.protocol.sample_rate
        return white * noise.phase_ramp(delay, torch.zeros_like(delay), self.frequencies)

    def _search(self, white: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each template's highest SNR, the index of the best template, and that one's lag in seconds."""
        power = self.power(white)
        highest = power.amax(dim=1)
        best = highest.argmax(dim=1)
        series = select(power, best)
        lag = vertex(series, series[:, 1:-1].argmax(dim=1) + 1) - self.reach
        return highest.sqrt(), best, lag * self.step

    @torch.no_grad()
    def fit(self, clean: Tensor, lengths: Tensor, sources: Tensor) -> None:
        """Choose the templates and the principal components from training signals.

        Args:
            clean: Signals without noise, `(n, samples)` in physical units.
            lengths: `(n,)`, the number of samples in each window that are not padding.
            sources: Their parameters, which this front end does not use.
        """
        white = noise.whiten(clean, self.whitening)
        white /= noise.optimal_snr(white)[:, None]
        if self.protocol.padded:
            fit_basis(self.unaligned_basis, white)
        self.choose(self._anchored(white, lengths))
