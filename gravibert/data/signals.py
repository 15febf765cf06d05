"""Clean waveforms as a detector sees them: scaled to an SNR, shifted, and in noise."""

import logging
import math
import time
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gravibert.console import duration
from gravibert.data.cache.placement import place
from gravibert.data.cache.population import chi_eff, split
from gravibert.data.cache.store import Store, Waveforms, worker_count
from gravibert.data.corpus import PARTS, Batch, Corpus, Examples, Part, Rows
from gravibert.errors import require
from gravibert.physics import noise
from gravibert.physics.curves import curve_name, find_curve, read_curve
from gravibert.physics.waveforms import Binary, approximant_key, lal_name
from gravibert.settings import Data, Protocol
from gravibert.storage.files import file_digest

log = logging.getLogger(__name__)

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

    def example(self) -> dict[str, np.ndarray]:
        """The first signal, raw and whitened below 512 Hz, with and without its noise."""
        first = np.arange(1)
        raw = torch.cat([self.batch(first).strain, self.signal(first)])
        white = noise.white_series(noise.whiten(raw, self.whitening * (self.frequencies <= 512)))
        names = "strain", "signal", "white_strain", "white_signal"
        times = np.arange(self.protocol.samples) / self.protocol.sample_rate
        return {"time": times} | dict(zip(names, torch.cat([raw, white]).numpy(), strict=True))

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
    """Simulated waveforms, seen through one detector at one SNR.

    Args:
        settings: The detector, approximant, protocol, SNR and sizes, and where the waveforms are cached.
    """

    def __init__(self, settings: Data) -> None:
        require(
            settings.observing is None,
            "protocol=lvk is a network of detectors; use gravibert.data.lvk.observations.Observations",
        )
        super().__init__(settings)
        protocol = settings.protocol
        self.curve = read_curve(find_curve(settings.detector))
        self.detector, self.curve_digest = curve_name(self.curve.path), file_digest(self.curve.path)
        self.approximant = approximant_key(settings.approximant)
        self.whitening = noise.whitening_filter(
            self.curve, protocol.sample_rate, protocol.samples, protocol.highpass
        )
        self.store = Store(settings.cache_dir, settings.approximant, protocol)
        self.counts = {part: self.count(part, len(self.store.parts[part])) for part in PARTS}
        self._opened: dict[str, Signals] = {}

    @cached_property
    def record(self) -> dict[str, Any]:
        inputs = {"detector": self.curve_digest}
        return {"detector": self.detector, "approximant": self.approximant, "inputs": inputs}

    @property
    def words(self) -> list[str]:
        return [self.protocol.name, Path(self.detector).stem, self.approximant, f"snr{self.settings.snr:g}"]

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

    def announce(self, parts: Sequence[str], whole: Sequence[str] = ()) -> None:
        """Log how long the missing waveforms will take. An approximant that cannot make them fails here."""
        store, needed = self.store, self.needed(parts, whole)
        if not (shards := store.missing(needed)):
            return
        store.probe(needed)
        name, sample, start = lal_name(store.approximant), shards[0].binaries[:8], time.perf_counter()
        for row in sample:
            place(name, Binary(*row), store.protocol)
        count = sum(len(shard.binaries) for shard in shards)
        seconds = (time.perf_counter() - start) / len(sample) * count / worker_count(self.settings.workers)
        gigabytes = store.missing_bytes(needed) / 1e9
        log.info(
            "Simulation: %s waveforms, about %s and %.2g GB of disk",
            f"{count:,}",
            duration(seconds),
            gigabytes,
        )

    def needed(self, parts: Sequence[str], whole: Sequence[str] = ()) -> dict[str, int]:
        """The number of waveforms in each of these parts, and in the parts that are wanted whole."""
        return {part: self.counts[part] for part in parts} | {
            part: len(self.store.parts[part]) for part in whole
        }

    def prepare(self) -> None:
        self.simulate()
        for part in PARTS:
            self.open(part)

    def check_unseen(self, source: Path, trained: dict[str, Any], protocol: Protocol, seen: Tensor) -> None:
        """Another grid or seed makes another split, whose test part may hold the checkpoint's binaries."""
        if protocol != self.protocol and "dataset" not in trained:
            tested = {row.tobytes() for row in self.store.parts["test"]}
            require(
                tested.isdisjoint(row.tobytes() for row in split(protocol)["train"]),
                f"{source} was trained on points of this test set; keep its protocol's grid and seed",
            )
