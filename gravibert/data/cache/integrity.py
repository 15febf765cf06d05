"""Telling a cached file that has been damaged since it was written."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

from gravibert.errors import InputError
from gravibert.storage.files import check_stamp, stamp

_BLOCK = 64  # samples: half of a disk's smallest sector


@contextmanager
def cached_file(path: Path, kind: str, made: str) -> Iterator[h5py.File]:
    """Open an HDF5 file of the cache. Any failure to read it becomes advice to have it `made` again."""
    try:
        with path.open("rb") as raw, h5py.File(raw) as file:  # so HDF5 takes no lock
            # Text is read only if it must be, since HDF5 can loop for ever on text that is damaged.
            if file.attrs["format_version"] != stamp(kind)["format_version"]:
                check_stamp(file.attrs, path, kind)
            yield file
    except (InputError, PermissionError):
        raise
    except (OSError, LookupError, RuntimeError, TypeError, ValueError) as error:  # h5py raises them all
        raise InputError(f"{path} is damaged; delete it, and it will be {made} again ({error})") from None


def verify(file: h5py.File, arrays: Sequence[np.ndarray], plausible: Callable[[], object]) -> None:
    """Within `cached_file`. Version 0.2 wrote no checksum, so its files need only be `plausible`."""
    if "checksum" not in file.attrs:
        if not plausible():
            raise ValueError("it holds values that cannot be")
    elif checksum(*arrays) != file.attrs["checksum"]:
        raise ValueError("its checksum is wrong")


def checksum(*arrays: np.ndarray) -> int:
    """The CRC-32 of these arrays' bytes, end to end."""
    crc = 0
    for array in arrays:
        crc = zlib.crc32(np.ascontiguousarray(array).data, crc)
    return crc


def could_be_waveforms(strain: NDArray[np.float32], lengths: NDArray[np.int64], start_at_once: bool) -> bool:
    """For a shard without a checksum. A waveform is finite, and is zero for long only at its ends.

    `start_at_once` says that these waveforms have no zeros before them either.
    """
    peaks = np.abs(strain).reshape(len(strain), -1, _BLOCK).max(axis=2)
    signal = peaks >= np.finfo(np.float32).tiny  # a ringdown underflows by fits and starts
    begun = np.logical_or.accumulate(signal, axis=1) | start_at_once
    unended = np.logical_or.accumulate(signal[:, ::-1], axis=1)[:, ::-1]
    gaps = (peaks == 0) & begun & unended
    return bool(np.isfinite(peaks).all() and signal.any(axis=1).all() and lengths.all() and not gaps.any())
