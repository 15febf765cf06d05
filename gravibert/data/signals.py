"""Clean waveforms as a detector sees them: scaled to an SNR, shifted, and in noise."""

import math

import numpy as np
import torch
from torch import Tensor

from gravibert.data.cache.population import chi_eff
from gravibert.data.cache.store import Store, Waveforms
from gravibert.data.corpus import PARTS, SIZES, Batch, Corpus, Examples, Part, Rows
from gravibert.errors import require
from gravibert.physics import noise
from gravibert.physics.curves import curve_name, find_curve, read_curve
from gravibert.physics.waveforms import approximant_key
from gravibert.settings import Data
from gravibert.storage.files import file_digest

_CHUNK = 64  # signals that stay in a CPU's cache


class Signals(Part):
    """Cached waveforms in one detector. Each row has one draw of noise that is its own for ever."""

    def __init__(self, waveforms: Waveforms, part: str, whitening: Tensor, settings: Data) -> None:
        self.waveforms, self.part, self.whitening = waveforms, part, whitening
        self.protocol, self.snr, self.with_clean = settings.protocol, settings.snr, settings.needs_clean
        self.frequencies = torch.fft.rfftfreq(self.protocol.samples, 1 / self.protocol.sample_rate)
        self.parameters = self._parameters()

    def __len__(self) -> int:
        return len(self.waveforms)

    def _parameters(self) -> Tensor:
        """Every signal's parameters. The distance, in Mpc, is the one at which it has the set SNR."""
        distance = torch.empty(len(self))
        for rows in self.chunks(_CHUNK):
            distance[rows] = noise.optimal_snr(noise.whiten(self._at_1_mpc(rows), self.whitening)) / self.snr
        binaries = self.waveforms.binaries
        return torch.from_numpy(
            np.column_stack([binaries[:, :2], chi_eff(binaries), distance.numpy()])
        ).float()

    def examples(self, count: int) -> Examples:
        rows = np.arange(min(len(self), count))
        return Examples(
            self.clean(rows), torch.from_numpy(self.waveforms.lengths[rows]), self.parameters[rows]
        )

    def clean(self, rows: Rows) -> Tensor:
        """The signals at their distances, with no noise and no shift."""
        return self._at_1_mpc(rows).div_(self.parameters[rows, 3:])

    def signal(self, rows: Rows) -> Tensor:
        """The signals just as they lie in `batch(rows)`, without the noise."""
        return self._observe(rows, self._fixed_draws(rows)[0], torch.zeros(1))

    def batch(self, rows: Rows, fresh: np.random.Generator | None = None) -> Batch:
        strain = torch.empty(len(rows), self.protocol.samples)
        for start in range(0, len(rows), _CHUNK):
            some = rows[start : start + _CHUNK]
            draws = self._fixed_draws(some) if fresh is None else self._draws(len(some), fresh)
            strain[start : start + _CHUNK] = self._observe(some, *draws)
        return Batch(
            strain, self.parameters[rows], int(rows[0]), self.clean(rows) if self.with_clean else None
        )

    def _at_1_mpc(self, rows: Rows) -> Tensor:
        return torch.from_numpy(self.waveforms[rows])

    def _draws(self, count: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """For each signal, two numbers in (-1, 1) for its time and phase, and its whitened noise."""
        placement = torch.from_numpy(rng.uniform(-1, 1, (count, 2))).float()
        return placement, noise.white_noise((count, len(self.whitening)), rng)

    def _fixed_draws(self, rows: Rows) -> tuple[Tensor, Tensor]:
        key = self.protocol.seed, PARTS.index(self.part)
        placements, noises = zip(
            *(self._draws(1, np.random.default_rng((*key, row))) for row in rows), strict=True
        )
        return torch.cat(placements), torch.cat(noises)

    def _observe(self, rows: Rows, placement: Tensor, white_noise: Tensor) -> Tensor:
        if self.protocol.padded:
            strain = self.clean(rows).add_(noise.colour(white_noise * (self.whitening > 0), self.whitening))
            for window, length in zip(strain.numpy(), self.waveforms.lengths[rows], strict=True):
                window[length:] = 0
            return strain
        delay, phase = placement[:, 0] * self.protocol.time_shift, placement[:, 1] * math.pi
        white = noise.whiten(self.clean(rows), self.whitening)
        return noise.colour(
            white.mul_(noise.phase_ramp(delay, phase, self.frequencies)).add_(white_noise), self.whitening
        )


class Dataset(Corpus):
    """Waveforms seen through one detector at one SNR."""

    def __init__(self, settings: Data) -> None:
        require(
            settings.observing is None,
            "protocol=lvk is a network of detectors; use gravibert.data.lvk.observations.Observations",
        )
        self.settings, protocol = settings, settings.protocol
        self.curve = read_curve(find_curve(settings.detector))
        self.detector, self.curve_digest = curve_name(self.curve.path), file_digest(self.curve.path)
        self.approximant = approximant_key(settings.approximant)
        self.whitening = noise.whitening_filter(
            self.curve, protocol.sample_rate, protocol.samples, protocol.highpass
        )
        self.store = Store(settings.cache_dir, settings.approximant, protocol)
        self.counts = {part: self._count(part) for part in PARTS}
        self._opened: dict[str, Signals] = {}

    def simulate(self, *parts: str) -> None:
        self.store.fill({part: self.counts[part] for part in parts or PARTS}, self.settings.workers)

    def open(self, part: str) -> Signals:
        if part not in self._opened:
            self.simulate(part)
            waveforms = self.store.open(part, self.counts[part])
            self._opened[part] = Signals(waveforms, part, self.whitening, self.settings)
        return self._opened[part]

    def stand_in(self, count: int) -> Batch:
        strain = 1e-22 * torch.randn(count, self.settings.protocol.samples)
        return Batch(strain, torch.zeros(count, 4), 0, strain)

    def _count(self, part: str) -> int:
        name, available = SIZES[part], len(self.store.parts[part])
        wanted = self._wanted(part) or available
        require(  # the paper's 80k and 10k are round figures for the whole part
            wanted <= 1.03 * available,
            f"{name}={getattr(self.settings, name)}, but the {part} part has only {available:,} signals",
        )
        return min(wanted, available)
