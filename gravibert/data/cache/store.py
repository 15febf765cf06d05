"""The cache of noise-free waveforms: HDF5 shards, each simulated once and then memory-mapped."""

import json
import logging
import os
import resource
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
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
from gravibert.settings.digests import recorded
from gravibert.storage.files import buffered, digest, remove_partial_files, stamp

log = logging.getLogger(__name__)

# The number of waveforms in a shard, unless the data set is so large that it would need too many shards.
_SHARD_ROWS = 500
# The training part is split into about this many shards at most, since each holds a file descriptor.
_MAX_SHARDS = 200
# Fewer waveforms than this are simulated in this process, since starting the workers would take as long.
_SERIAL_BELOW = 400


@dataclass(frozen=True)
class Shard:
    """One file of the cache, which need not exist yet.

    Attributes:
        path: Where the file belongs.
        binaries: The binaries whose waveforms it holds.
        start_at_once: Whether every waveform begins at the first sample of its window.
    """

    path: Path
    binaries: Binaries
    start_at_once: bool


class Waveforms:
    """The noise-free windows of one part of a data set, at 1 Mpc.

    The shards are checked for damage and memory-mapped. Indexing with an array of rows reads those windows,
    and gives the shape `(rows, samples)`.

    Args:
        shards: The part's files, in order. They must exist.
        count: How many of their waveforms to use, from the first on.

    Attributes:
        binaries: The masses and spins of each waveform.
        lengths: The number of samples in each window before its padding.
    """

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
        # Only the list of shards is pickled, and the receiving process maps the files again.
        return Waveforms, (self._shards, len(self))


class Store:
    """The cached waveforms of one approximant under one protocol, which all detectors and SNRs share.

    Several methods take `counts`, which gives the number of waveforms that are needed from each of the parts
    `train`, `val` and `test`.

    Args:
        cache_dir: The root folder of the cache.
        approximant: The name of the model, in any letter case.
        protocol: Which binaries there are, and how each is placed in its window.

    Attributes:
        parts: The binaries of each part.
        settings: What determines the waveforms, as each shard records it.
        folder: The folder of the shards, whose name holds a digest of `settings`.
    """

    def __init__(self, cache_dir: str | Path, approximant: str, protocol: Protocol) -> None:
        self.approximant, self.protocol = approximant, protocol
        self.parts, self._probed = population.split(protocol), False
        self.settings = {"approximant": approximant_key(approximant), "protocol": recorded(protocol)}
        key = digest([stamp("waveforms")["format_version"], self.settings])
        self.folder = Path(cache_dir).expanduser() / "waveforms" / f"{protocol.name}-{key}"

    def open(self, part: str, count: int) -> Waveforms:
        """The first `count` waveforms of the named part, which `fill` must already have simulated."""
        return Waveforms(self._shards(part, count), count)

    def missing(self, counts: dict[str, int]) -> list[Shard]:
        """The shards that `counts` needs and that do not exist yet."""
        needed = [shard for part, count in counts.items() for shard in self._shards(part, count)]
        return [shard for shard in needed if not shard.path.exists()]

    def missing_bytes(self, counts: dict[str, int]) -> int:
        """The bytes of disk that the waveforms of the `missing` shards will take."""
        return 4 * self.protocol.samples * sum(len(shard.binaries) for shard in self.missing(counts))

    def probe(self, counts: dict[str, int]) -> None:
        """Check that the waveforms that `counts` needs can be made, before a long simulation starts.

        Raises:
            InputError: If the cache cannot be written or has too little room, or if the approximant fails at
                one of the population's most extreme binaries.
        """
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
        # These pick the highest and the lowest ringdown frequency, roughly, the most unequal masses, and the
        # highest and the lowest effective spin.
        for hardship in (1 + spin / 2) / total, total * (1 - spin / 2), -ratio, spin, -spin:
            place(name, Binary(*binaries[hardship.argmax()]), self.protocol)
        self._probed = True

    def fill(self, counts: dict[str, int], workers: int | None = None) -> None:
        """Simulate the missing shards. A second job that needs the same waveforms waits for the first.

        Args:
            counts: The number of waveforms that are needed from each part.
            workers: The number of processes, as for `worker_count`.
        """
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
            # Exhausting the generator lets the progress bar and the pool finish.
            next(windows, None)

    def write(self, shard: Shard, windows: list[tuple[NDArray[np.float32], int]]) -> None:
        """Write one shard atomically, with its stamp and checksum.

        Args:
            shard: The file to write.
            windows: What `place` returned for each of the shard's binaries.
        """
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
    """The number of processes to use: as many as are asked for, but at most one for each core.

    More would only use more memory. `None` asks for one for each core.
    """
    return min(workers or cpu_count(), cpu_count())


@contextmanager
def _pool(workers: int, total: int) -> Iterator[Parallel]:
    """A pool of processes in which to simulate `total` waveforms.

    For some approximants LAL leaks 35 kB with each waveform. If psutil is installed, loky replaces a worker
    whose memory has grown. joblib would run a single worker in this process, where it cannot be replaced, so
    two are started in its place and take turns.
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
    """Raise the limit on open files. macOS starts a process with 256, which two open data sets exceed."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < count:
        resource.setrlimit(resource.RLIMIT_NOFILE, (count if hard < 0 else min(count, hard), hard))
