"""The Bayes floor: the error of the exact posterior median, below which no estimator's MAE can lie.

A bank of waveforms stands for the prior. At a fixed SNR rho, the likelihood of a unit-norm template h is
exp(rho Re<h|d>); with phase and time marginalised it is sum_t I0(rho |<h|d>(t)|).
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

_NEGLIGIBLE = 14.0  # in ln L below the best
_LN_L_ERROR = 0.02  # that compressing the bank may cause, rms
_FAMILY = 2000  # templates that share a basis


def bank_parts(protocol: Protocol) -> tuple[str, ...]:
    """A grid is its own prior, whole. A continuous prior is stood for by draws that lack the test signals."""
    require(
        protocol.sampling == "grid" or not protocol.padded,
        "the floor under protocol=paper needs the grid: draws from a prior do not share their lengths",
    )
    return PARTS if protocol.sampling == "grid" else ("train",)


def whole(dataset: Dataset) -> Dataset:
    """The same data set, with no part cut short."""
    return Dataset(replace(dataset.settings, size="all", val_size="all", test_size="all"))


def posterior_medians(dataset: Dataset, strain: Tensor) -> Tensor:
    """`(3, n, 4)`: the medians under the whole bank, its first half and its first quarter.

    A grid, being the prior itself, is not thinned: `(1, n, 4)`.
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
    """Parts of a data set, end to end."""

    def __init__(self, parts: list[Signals]) -> None:
        self.parts = parts
        self.protocol, self.snr, self.whitening = parts[0].protocol, parts[0].snr, parts[0].whitening
        self.parameters = torch.cat([part.parameters for part in parts])
        self.lengths = np.concatenate([part.waveforms.lengths for part in parts])

    def templates(self, rows: Rows) -> Tensor:
        """Unit-norm whitened spectra, for rows in increasing order."""
        starts = np.cumsum([0] + [len(part) for part in self.parts])
        groups = zip(self.parts, np.split(rows, np.searchsorted(rows, starts[1:-1])), starts, strict=False)
        clean = torch.cat([part.clean(own - start) for part, own, start in groups if len(own)])
        return noise.whiten(clean, self.whitening) / self.snr


Posteriors = Iterator[tuple[int, Tensor, Tensor]]  # a signal's index, rows of the bank, and their weights


def _known_length(bank: PriorBank, strain: Tensor) -> Posteriors:
    """Approximate: the noise is taken as stationary, although the padding cuts it off."""
    data = torch.view_as_real(noise.whiten(strain, bank.whitening)).flatten(1)
    seen = unpadded_lengths(strain).numpy()
    for length in np.unique(seen):
        rows, signals = np.flatnonzero(bank.lengths == length), np.flatnonzero(seen == length)
        ln_l = bank.snr * data[signals] @ torch.view_as_real(bank.templates(rows)).flatten(1).T
        for index, weights in zip(signals, ln_l.double().softmax(dim=1), strict=True):
            yield index, torch.from_numpy(rows), weights


@dataclass(frozen=True)
class Family:
    """Templates of similar chirp mass, as coefficients in an orthonormal basis; both are conjugated."""

    rows: Tensor
    coefficients: Tensor
    basis: Tensor


def _compress(bank: PriorBank, rows: Rows) -> Family:
    templates, rank = bank.templates(rows).conj().resolve_conj(), 32
    while True:  # a randomised range finder, widened until little is left over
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
    """A family's overlaps cannot exceed the norm of the data in its basis, which rules out most times."""
    mass_1, mass_2 = bank.parameters[:, :2].T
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
