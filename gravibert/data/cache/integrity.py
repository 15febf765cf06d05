"""Detects a cached file that has been damaged since it was written."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

from gravibert.errors import InputError
from gravibert.storage.files import check_stamp, stamp

# The number of samples that are tested for zeros together. They fill half of a disk's smallest sector.
_BLOCK = 64


@contextmanager
def cached_file(path: Path, kind: str, made: str) -> Iterator[h5py.File]:
    """Open an HDF5 file of the cache, and turn a failure to read it into advice to delete it.

    Args:
        path: The file.
        kind: The kind of file that its stamp names, such as `waveforms`.
        made: The verb in "it will be ... again", such as `simulated`.

    Raises:
        InputError: If the file is damaged or of a newer format.
    """
    # h5py raises each of these for some kind of damage.
    try:
        # h5py is given a Python file object, so that HDF5 takes no lock.
        with path.open("rb") as raw, h5py.File(raw) as file:
            # The stamp's text is read only if necessary, since HDF5 can loop for ever on damaged text.
            if file.attrs["format_version"] != stamp(kind)["format_version"]:
                check_stamp(file.attrs, path, kind)
            yield file
    except (InputError, PermissionError):
        raise
    except (OSError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged; delete it, and it will be {made} again ({error})") from None


def verify(file: h5py.File, arrays: Sequence[np.ndarray], plausible: Callable[[], object]) -> None:
    """Raise `ValueError` if a file's arrays are damaged. Call it inside `cached_file`, which reports that.

    Args:
        file: The open file, whose attribute `checksum` is compared with that of the arrays.
        arrays: The arrays that were read from it, in the order in which the checksum was made.
        plausible: A test of their values, for files of version 0.2, which have no checksum.
    """
    if "checksum" not in file.attrs:
        if not plausible():
            raise ValueError("it holds values that cannot be")
    elif checksum(*arrays) != file.attrs["checksum"]:
        raise ValueError("its checksum is wrong")


def checksum(*arrays: np.ndarray) -> int:
    """The CRC-32 of the bytes of these arrays, taken one after the other."""
    crc = 0
    for array in arrays:
        crc = zlib.crc32(np.ascontiguousarray(array).data, crc)
    return crc


def could_be_waveforms(strain: NDArray[np.float32], lengths: NDArray[np.int64], start_at_once: bool) -> bool:
    """Whether the windows of a shard without a checksum look undamaged.

    A waveform is finite and not empty, and it has long runs of zeros only at its ends.

    Args:
        strain: The windows, with shape `(waveforms, samples)`.
        lengths: The number of samples in each before its padding.
        start_at_once: Whether these waveforms begin at the first sample, so that leading zeros are damage
            too.
    """
    peaks = np.abs(strain).reshape(len(strain), -1, _BLOCK).max(axis=2)
    # The end of a ringdown underflows to zero only in places, so subnormal values do not count as signal.
    signal = peaks >= np.finfo(np.float32).tiny
    begun = np.logical_or.accumulate(signal, axis=1) | start_at_once
    unended = np.logical_or.accumulate(signal[:, ::-1], axis=1)[:, ::-1]
    gaps = (peaks == 0) & begun & unended
    return bool(np.isfinite(peaks).all() and signal.any(axis=1).all() and lengths.all() and not gaps.any())
