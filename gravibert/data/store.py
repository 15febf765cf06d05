"""The cache of clean waveforms: HDF5 shards, each simulated once and then memory-mapped."""

import json
import logging
import resource
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from filelock import FileLock
from joblib import Parallel, cpu_count, delayed
from numpy.typing import NDArray

from gravibert.console import track
from gravibert.data import population
from gravibert.data.placement import place
from gravibert.data.population import Binaries
from gravibert.errors import InputError, require
from gravibert.files import buffered, check_stamp, digest, remove_partial_files, stamp
from gravibert.physics.waveforms import Binary, approximant_key, lal_name
from gravibert.settings import Protocol

log = logging.getLogger(__name__)

_SHARD_ROWS = 500
_MAX_SHARDS = 200  # each open shard holds a file descriptor
_SERIAL_BELOW = 400  # waveforms that take about as long as starting the workers


@dataclass(frozen=True)
class Shard:
    path: Path
    binaries: Binaries


class Waveforms:
    """The first `count` clean windows of one part, at 1 Mpc. They stay on disk until indexed."""

    def __init__(self, shards: list[Shard], count: int) -> None:
        _allow_open_files()
        self._shards = shards
        self._maps, lengths = zip(*(_open(shard) for shard in shards), strict=True)
        self.binaries = np.vstack([shard.binaries for shard in shards])[:count]
        self.lengths = np.concatenate(lengths)[:count]

    def __len__(self) -> int:
        return len(self.binaries)

    def __getitem__(self, rows: NDArray[np.int64]) -> NDArray[np.float32]:
        shards, offsets = np.divmod(rows, len(self._maps[0]))
        return np.array([self._maps[i][j] for i, j in zip(shards.tolist(), offsets.tolist(), strict=True)])

    def __reduce__(self) -> tuple[Any, ...]:
        return Waveforms, (self._shards, len(self))  # another process maps the files anew


class Store:
    """All waveforms of one approximant under one protocol. No detector or SNR enters them."""

    def __init__(self, cache_dir: str | Path, approximant: str, protocol: Protocol) -> None:
        self.approximant, self.protocol = approximant, protocol
        self.parts, self._probed = population.split(protocol), False
        self.settings = {"approximant": approximant_key(approximant), "protocol": asdict(protocol)}
        key = digest([stamp("waveforms")["format_version"], self.settings])
        self.folder = Path(cache_dir).expanduser() / "waveforms" / f"{protocol.name}-{key}"

    def open(self, part: str, count: int) -> Waveforms:
        return Waveforms(self._shards(part, count), count)

    def missing(self, counts: dict[str, int]) -> list[Shard]:
        """The shards still to simulate, for so many waveforms of each part."""
        needed = [shard for part, count in counts.items() for shard in self._shards(part, count)]
        return [shard for shard in needed if not shard.path.exists()]

    def missing_bytes(self, counts: dict[str, int]) -> int:
        return 4 * self.protocol.samples * sum(len(shard.binaries) for shard in self.missing(counts))

    def probe(self, counts: dict[str, int]) -> None:
        """Fail now if the disk is too small, or if the approximant cannot make the most extreme binaries."""
        needed = self.missing_bytes(counts)
        free = shutil.disk_usage(next(each for each in self.folder.resolve().parents if each.exists())).free
        require(
            needed < free,
            f"these waveforms need {needed / 1e9:.3g} GB, but {self.folder} has {free / 1e9:.3g} GB free;"
            " set cache_dir",
        )
        if self._probed:
            return
        name, binaries = lal_name(self.approximant), np.vstack(list(self.parts.values()))
        total, ratio = binaries[:, :2].sum(axis=1), binaries[:, 1] / binaries[:, 0]
        spin = population.chi_eff(binaries)
        for hardship in (1 + spin / 2) / total, total * (1 - spin / 2), -ratio, spin, -spin:
            place(name, Binary(*binaries[hardship.argmax()]), self.protocol)
        self._probed = True

    def fill(self, counts: dict[str, int], workers: int | None = None) -> None:
        """Simulate what is missing. A second job that wants the same waveforms waits for them."""
        if not self.missing(counts):
            return
        self.probe(counts)
        self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / ".lock"):
            remove_partial_files(self.folder, "*-[0-9][0-9][0-9].h5")
            if shards := self.missing(counts):
                self._simulate(shards, workers or cpu_count())

    def _simulate(self, shards: list[Shard], workers: int) -> None:
        name, total = lal_name(self.approximant), sum(len(shard.binaries) for shard in shards)
        log.info("Simulating %s %s waveforms into %s", f"{total:,}", name, self.folder)
        jobs = (
            delayed(place)(name, Binary(*row), self.protocol) for shard in shards for row in shard.binaries
        )
        with _pool(workers, total) as pool:
            windows = track(pool(jobs), "Simulating", total)
            for shard in shards:
                self.write(shard, list(islice(windows, len(shard.binaries))))
            next(windows, None)  # lets the bar and the pool see their end

    def write(self, shard: Shard, windows: list[tuple[NDArray[np.float32], int]]) -> None:
        strain, lengths = zip(*windows, strict=True)
        with buffered(shard.path) as buffer, h5py.File(buffer, "w") as file:
            file.attrs.update(stamp("waveforms"), settings=json.dumps(self.settings))
            file["strain"], file["length"], file["binary"] = np.stack(strain), lengths, shard.binaries
            file["binary"].attrs["columns"] = Binary._fields

    def _shards(self, part: str, count: int) -> list[Shard]:
        rows = max(_SHARD_ROWS, len(self.parts["train"]) // _MAX_SHARDS)
        return [
            Shard(self.folder / f"{part}-{start // rows:03}.h5", self.parts[part][start : start + rows])
            for start in range(0, count, rows)
        ]


@contextmanager
def _pool(workers: int, total: int) -> Iterator[Parallel]:
    """LAL leaks 35 kB a waveform for some approximants. Given psutil, loky replaces a worker that has grown.

    joblib would run a single worker in this process, so that becomes two which take turns.
    """
    processes = 1 if total < _SERIAL_BELOW else max(workers, 2)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "A worker stopped while")
        yield Parallel(processes, "loky", return_as="generator", pre_dispatch=2 * workers - (workers == 1))


def _open(shard: Shard) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """A shard's windows, mapped into memory, and their unpadded lengths."""
    damaged = f"{shard.path} is damaged; delete it, and it will be simulated again"
    try:
        with shard.path.open("rb") as raw, h5py.File(raw) as file:  # so HDF5 takes no lock
            check_stamp(file.attrs, shard.path, "waveforms")
            require(np.array_equal(file["binary"], shard.binaries), damaged)
            strain = file["strain"]
            offset, shape, lengths = strain.id.get_offset(), strain.shape, file["length"][:]
    except (OSError, KeyError) as error:
        raise InputError(f"{damaged} ({error})") from None
    return np.asarray(np.memmap(shard.path, np.float32, "r", offset, shape)), lengths


def _allow_open_files(count: int = 4096) -> None:
    """macOS starts a process with 256, which two open data sets exceed."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < count:
        resource.setrlimit(resource.RLIMIT_NOFILE, (count if hard < 0 else min(count, hard), hard))
