"""The cache of clean waveforms: HDF5 shards, each simulated once and then memory-mapped."""

import json
import logging
import os
import resource
import shutil
import tempfile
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
from gravibert.data.cache import population
from gravibert.data.cache.integrity import cached_file, checksum, could_be_waveforms, verify
from gravibert.data.cache.placement import REFERENCE, place
from gravibert.data.cache.population import Binaries
from gravibert.data.cache.workers import end_with
from gravibert.errors import InputError, require
from gravibert.physics.waveforms import Binary, approximant_key, lal_name
from gravibert.settings import Protocol
from gravibert.storage.files import buffered, digest, remove_partial_files, stamp

log = logging.getLogger(__name__)

_SHARD_ROWS = 500
_MAX_SHARDS = 200  # each open shard holds a file descriptor
_SERIAL_BELOW = 400  # waveforms that take about as long as starting the workers


@dataclass(frozen=True)
class Shard:
    path: Path
    binaries: Binaries
    start_at_once: bool  # whether no waveform has zeros before it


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
        """Fail now if the disk cannot take them, or the approximant cannot make the most extreme binaries."""
        needed, folder = self.missing_bytes(counts), self.folder.resolve()
        nearest = next(each for each in (folder, *folder.parents) if each.exists())
        try:
            tempfile.TemporaryFile(dir=nearest).close()
        except OSError as error:
            raise InputError(
                f"{self.folder} lacks waveforms that this run needs, and cannot be written"
                f" ({error.strerror}); set cache_dir"
            ) from None
        free = shutil.disk_usage(nearest).free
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
                self._simulate(shards, worker_count(workers))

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
        strain, lengths = map(np.array, zip(*windows, strict=True))
        with buffered(shard.path) as buffer, h5py.File(buffer, "w") as file:
            file.attrs.update(stamp("waveforms"), settings=json.dumps(self.settings))
            file.attrs["checksum"] = checksum(strain, lengths)
            file["strain"], file["length"], file["binary"] = strain, lengths, shard.binaries
            file["binary"].attrs["columns"] = Binary._fields

    def _shards(self, part: str, count: int) -> list[Shard]:
        rows = max(_SHARD_ROWS, len(self.parts["train"]) // _MAX_SHARDS)
        at_once = not self.protocol.padded or self.settings["approximant"] == approximant_key(REFERENCE)
        return [
            Shard(self.folder / f"{part}-{row // rows:03}.h5", self.parts[part][row : row + rows], at_once)
            for row in range(0, count, rows)
        ]


def worker_count(workers: int | None) -> int:
    """More processes than cores would only fill the memory."""
    return min(workers or cpu_count(), cpu_count())


@contextmanager
def _pool(workers: int, total: int) -> Iterator[Parallel]:
    """LAL leaks 35 kB a waveform for some approximants. Given psutil, loky replaces a worker that has grown.

    joblib would run a single worker in this process, so that becomes two which take turns.
    """
    processes = 1 if total < _SERIAL_BELOW else max(workers, 2)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "A worker stopped while")
        yield Parallel(
            processes,
            "loky",
            return_as="generator",
            pre_dispatch=2 * workers - (workers == 1),
            initializer=end_with,
            initargs=(os.getpid(),),
        )


def _open(shard: Shard) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """A shard's windows, mapped into memory, and their unpadded lengths."""
    with cached_file(shard.path, "waveforms", "simulated") as file:
        if not np.array_equal(file["binary"], shard.binaries):
            raise ValueError("it holds other binaries")
        strain, lengths = file["strain"], file["length"][:]
        windows = np.asarray(np.memmap(shard.path, np.float32, "r", strain.id.get_offset(), strain.shape))
        verify(file, [windows, lengths], lambda: could_be_waveforms(windows, lengths, shard.start_at_once))
    return windows, lengths


def _allow_open_files(count: int = 4096) -> None:
    """macOS starts a process with 256, which two open data sets exceed."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < count:
        resource.setrlimit(resource.RLIMIT_NOFILE, (count if hard < 0 else min(count, hard), hard))
