"""The Bayes floor: the mean absolute error of the exact posterior median, which no estimator can beat.

A bank of waveforms represents the prior. For a signal of known SNR `rho` in Gaussian noise, the likelihood of
a template `h` of unit norm is proportional to `exp(rho Re<h|d>)`. With a uniform phase and time marginalised,
it is the sum over times `t` of `I0(rho |<h|d>(t)|)`, where `I0` is the modified Bessel function.

The result is exact only for a bank that is dense compared with the posterior. A sparse bank raises the floor.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from gravibert.console import track
from gravibert.data.corpus import PARTS, Rows
from gravibert.data.signals import Dataset, Signals
from gravibert.errors import require
from gravibert.physics import noise
from gravibert.physics.padding import unpadded_lengths
from gravibert.settings import Protocol

# A template or a time is skipped if its `ln L` lies more than this below the best.
_NEGLIGIBLE = 14.0
# The root-mean-square error in `ln L` that compressing the bank may cause.
_LN_L_ERROR = 0.02
# The largest number of templates that share one basis.
_FAMILY = 2000


def bank_parts(protocol: Protocol) -> tuple[str, ...]:
    """The names of the parts of a data set whose waveforms represent its prior.

    A grid is itself the prior, so all its parts are used. A continuous prior is represented by the training
    part, which does not contain the test signals.

    Raises:
        InputError: If the protocol pads its windows but does not use the grid.
    """
    require(
        protocol.sampling == "grid" or not protocol.padded,
        "the floor under protocol=paper needs the grid: draws from a prior do not share their lengths",
    )
    return PARTS if protocol.sampling == "grid" else ("train",)


def whole(dataset: Dataset) -> Dataset:
    """The same data set with every part at its full size."""
    return Dataset(replace(dataset.settings, size="all", val_size="all", test_size="all"))


def posterior_medians(dataset: Dataset, strain: Tensor) -> Tensor:
    """The posterior median of each parameter, for each window of strain.

    Args:
        dataset: The data set that defines the prior, the noise curve and the SNR. The waveforms of its
            `bank_parts` must be in the cache.
        strain: Noisy windows of that data set, with shape `(n, samples)`.

    Returns:
        The medians of `mass_1`, `mass_2`, `chi_eff` and `luminosity_distance`. For a continuous prior, the
            shape is `(3, n, 4)`: they are computed with the whole bank, its first half and its first quarter,
            which shows whether it is dense enough. A grid is not thinned, so the shape is `(1, n, 4)`.
    """
    everything = whole(dataset)
    bank = PriorBank([everything.open(part) for part in bank_parts(dataset.settings.protocol)])
    padded = dataset.settings.protocol.padded
    posteriors = _known_length(bank, strain) if padded else _any_time_and_phase(bank, strain)
    medians = torch.empty(
        3 if bank.protocol.sampling == "prior" else 1, len(strain), bank.parameters.shape[1]
    )
    for index, rows, weights in track(posteriors, "Bayes floor", len(strain)):
        values, order = bank.parameters[rows].sort(dim=0)
        for halvings in range(len(medians)):
            mass = (weights * (rows < len(bank.parameters) >> halvings))[order].cumsum(dim=0)
            medians[halvings, index] = values.gather(0, (mass < mass[-1] / 2).sum(dim=0, keepdim=True))[0]
    return medians


class PriorBank:
    """The waveforms that represent the prior, numbered through several parts of a data set.

    Args:
        parts: Parts that share their protocol, noise curve and SNR.

    Attributes:
        parameters: The four parameters of each waveform.
        lengths: The number of samples in each waveform's window before its padding.
    """

    def __init__(self, parts: list[Signals]) -> None:
        self.parts = parts
        self.protocol, self.snr, self.whitening = parts[0].protocol, parts[0].snr, parts[0].whitening
        self.parameters = torch.cat([part.parameters for part in parts])
        self.lengths = np.concatenate([part.waveforms.lengths for part in parts])

    def templates(self, rows: Rows) -> Tensor:
        """The whitened spectra of these rows, with unit norm. The rows must be in increasing order."""
        starts = np.cumsum([0] + [len(part) for part in self.parts])
        groups = zip(self.parts, np.split(rows, np.searchsorted(rows, starts[1:-1])), starts, strict=False)
        clean = torch.cat([part.clean(own - start) for part, own, start in groups if len(own)])
        return noise.whiten(clean, self.whitening) / self.snr


#: For each signal: its index, the rows of the bank that matter, and their normalised posterior weights.
Posteriors = Iterator[tuple[int, Tensor, Tensor]]


def _known_length(bank: PriorBank, strain: Tensor) -> Posteriors:
    """The posteriors of padded windows, over the templates that have the same unpadded length.

    They are approximate, because the noise is taken to be stationary although the padding cuts it off.
    """
    data = torch.view_as_real(noise.whiten(strain, bank.whitening)).flatten(1)
    seen = unpadded_lengths(strain).numpy()
    for length in np.unique(seen):
        rows, signals = np.flatnonzero(bank.lengths == length), np.flatnonzero(seen == length)
        ln_l = bank.snr * data[signals] @ torch.view_as_real(bank.templates(rows)).flatten(1).T
        for index, weights in zip(signals, ln_l.double().softmax(dim=1), strict=True):
            yield index, torch.from_numpy(rows), weights


@dataclass(frozen=True)
class Family:
    """The conjugated spectra of templates of similar chirp mass, compressed to `coefficients @ basis`.

    Attributes:
        rows: The templates' rows in the bank.
        coefficients: Their coordinates in the basis, with shape `(templates, rank)`.
        basis: Orthonormal spectra, with shape `(rank, frequencies)`.
    """

    rows: Tensor
    coefficients: Tensor
    basis: Tensor


def _compress(bank: PriorBank, rows: Rows) -> Family:
    """Find a small basis for these templates, within the error that `_LN_L_ERROR` allows."""
    templates, rank = bank.templates(rows).conj().resolve_conj(), 32
    # A randomised range finder doubles the rank until the basis leaves little of the templates out.
    while True:
        probe = torch.randn(
            rank, len(rows), dtype=templates.dtype, generator=torch.Generator().manual_seed(0)
        )
        span = torch.linalg.qr((probe @ templates).T).Q.T
        coefficients = templates @ span.mH
        left_over = noise.optimal_snr(templates - coefficients @ span).square().mean()
        allowed = (_LN_L_ERROR / bank.snr) ** 2 - left_over
        if allowed > left_over or rank >= min(templates.shape):
            break
        rank *= 2
    u, s, vh = torch.linalg.svd(coefficients, full_matrices=False)
    keep = s.square().flip(0).cumsum(0).flip(0) / len(rows) > allowed
    return Family(torch.from_numpy(rows), (u * s)[:, keep], vh[keep] @ span)


def _any_time_and_phase(bank: PriorBank, strain: Tensor) -> Posteriors:
    """The posteriors with the time and the phase marginalised.

    No template's overlap can exceed the norm of the data's projection on its family's basis. That bound rules
    out most times, and often whole families, before any overlap is computed.
    """
    mass_1, mass_2 = bank.parameters[:, :2].T
    # This is the fifth power of the chirp mass, so it sorts in the same order.
    order = ((mass_1 * mass_2) ** 3 / (mass_1 + mass_2)).argsort().numpy()
    families = [
        _compress(bank, np.sort(rows)) for rows in np.array_split(order, math.ceil(len(order) / _FAMILY))
    ]
    # The peak in time is about 4 ms / SNR wide, and a sum resolves it with steps of twice that.
    size = max(
        bank.protocol.samples // 2, 2 ** math.ceil(math.log2(bank.protocol.duration * bank.snr / 0.008))
    )
    reach = round(bank.protocol.time_shift / bank.protocol.duration * size)
    lags = torch.arange(-reach, reach + 1)
    for index, data in enumerate(noise.whiten(strain, bank.whitening) * bank.snr):
        series = [torch.fft.ifft(each.basis * data, size, norm="forward")[:, lags] for each in families]
        bounds = [_modulus_squared(each).sum(dim=0).sqrt() for each in series]
        best, rows, ln_l = 0.0, [], []
        for k in sorted(range(len(families)), key=lambda k: -bounds[k].max()):
            if not (times := bounds[k] > best - _NEGLIGIBLE).any():
                break
            x = _modulus_squared(families[k].coefficients @ series[k][:, times]).sqrt_()
            peak = x.amax(dim=1)
            best = max(best, peak.max().item())
            near = peak > best - _NEGLIGIBLE
            x, peak = x[near], peak[near]
            rows.append(families[k].rows[near])
            ln_l.append(
                peak + (torch.special.i0e(x) * (x - peak[:, None]).clamp_(min=-50).exp_()).sum(dim=1).log()
            )
        yield index, torch.cat(rows), torch.cat(ln_l).double().softmax(dim=0)


def _modulus_squared(z: Tensor) -> Tensor:
    return torch.addcmul(z.real.square(), z.imag, z.imag)
