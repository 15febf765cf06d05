"""A user's own signals: arrays in memory, and the labelled HDF5 file that `dataset=FILE` names."""

import logging
from dataclasses import replace
from functools import cached_property
from hashlib import blake2b
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import psutil
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from gravibert.data.corpus import PARTS, Batch, Corpus, Examples, Part, Rows
from gravibert.errors import InputError, require, suggest
from gravibert.settings import Data, Protocol
from gravibert.storage.files import file_digest

log = logging.getLogger(__name__)

_FEWEST_ROWS = 20  # which leaves two each for validation and test
_SPECTRUM_ROWS = 2000  # that the whitening is estimated from
_DYNAMIC_RANGE = 1e12  # in power; float32 holds nothing that is fainter
_RESOLUTION = 1e-3  # of a target's spread; float32 must hold it so finely


class Arrays(Part):
    """Signals that are in memory, each in its own noise. The whitening is estimated from their mean spectrum.

    Args:
        strain: `(n, samples)`.
        parameters: `(n, targets)`, in the order of the setting `targets`.
        protocol: Gives the sample rate, and the frequency `highpass` below which whitening leaves nothing.
        clean: The same signals without noise, which `model=fast` and `task=denoise` need.
    """

    def __init__(
        self, strain: ArrayLike, parameters: ArrayLike, protocol: Protocol, clean: ArrayLike | None = None
    ) -> None:
        self.strain, self.parameters, self.protocol = _tensor(strain), _tensor(parameters), protocol
        self.clean = None if clean is None else _tensor(clean)

    def __len__(self) -> int:
        return len(self.strain)

    @cached_property
    def whitening(self) -> Tensor:  # type: ignore[override]
        """sqrt(2 / P) within the band, where P is the mean of |rfft(strain)|² at each frequency."""
        power = torch.fft.rfft(self.strain[:_SPECTRUM_ROWS].double()).abs().square().mean(dim=0)
        frequencies = torch.fft.rfftfreq(self.strain.shape[1], 1 / self.protocol.sample_rate)
        band = (frequencies >= self.protocol.highpass) & (frequencies < self.protocol.sample_rate / 2)
        return torch.where(band & (power > power.max() / _DYNAMIC_RANGE), (2 / power).sqrt(), 0).float()

    def batch(self, rows: Rows, fresh: np.random.Generator | None = None) -> Batch:
        clean = None if self.clean is None else self.clean[rows]
        return Batch(self.strain[rows], self.parameters[rows], int(rows[0]), clean)

    def examples(self, count: int) -> Examples:
        if self.clean is None:
            return super().examples(count)
        clean = self.clean[:count]
        return Examples(clean, torch.full((len(clean),), clean.shape[1]), self.parameters[:count])


class Labelled(Corpus):
    """An HDF5 file with `strain`, `(n, samples)`, and an array `(n,)` for each target.

    It may also hold `clean`, the strain without noise, and an attribute `sample_rate`. The rows are shuffled
    by `protocol.seed`, and split 80/10/10.

    Args:
        settings: Name the file and the targets.
        test_without: To score a model, the fingerprints of the rows that it has seen. Every other row is
            then a test signal, and there are no other parts.
    """

    def __init__(self, settings: Data, test_without: Tensor | None = None) -> None:
        super().__init__(settings)
        self.path = Path(settings.dataset).expanduser().resolve()
        require(self.path.is_file(), f"there is no data set {self.path}")
        try:
            with h5py.File(self.path, locking=False) as file:
                strain, targets, clean = self._read(file)
        except OSError:
            raise InputError(f"{self.path} is damaged, or not an HDF5 file") from None
        order = np.random.default_rng(settings.protocol.seed).permutation(len(strain))
        shares = dict(zip(PARTS, np.split(order, [len(order) * 8 // 10, len(order) * 9 // 10]), strict=True))
        self._parts = {}
        if test_without is None:
            require(
                len(order) >= _FEWEST_ROWS,
                f"{self.path}: strain has {len(order)} rows, of {_FEWEST_ROWS} needed",
            )
        else:
            shares = {"test": order[~torch.isin(fingerprints(strain), test_without).numpy()[order]]}
            if known := len(order) - len(shares["test"]):
                log.info(
                    "Leaving out %d rows of %s that the model was trained or chosen on", known, self.path
                )
            require(len(shares["test"]) >= 2, f"{self.path} needs two rows that the model has not seen")
        for part, share in shares.items():
            rows = share[: self.count(part, len(share))]
            self._parts[part] = Arrays(
                strain[rows], targets[rows], self.protocol, None if clean is None else clean[rows]
            )

    @cached_property
    def counts(self) -> dict[str, int]:
        return {name: len(part) for name, part in self._parts.items()}

    @cached_property
    def record(self) -> dict[str, Any]:
        return {"dataset": str(self.path), "inputs": {"dataset": file_digest(self.path)}}

    @property
    def words(self) -> list[str]:
        return [self.path.stem]

    def open(self, part: str) -> Arrays:
        return self._parts[part]

    def seen(self) -> Tensor:
        return torch.cat([fingerprints(self._parts[part].strain.numpy()) for part in ("train", "val")])

    def check_unseen(self, source: Path, trained: dict[str, Any], protocol: Protocol, seen: Tensor) -> None:
        own = self.seen() if "train" in self._parts else seen[:0]  # copies within this file are the user's
        tested = fingerprints(self._parts["test"].strain.numpy())
        count = int((torch.isin(tested, seen) & ~torch.isin(tested, own)).sum())
        require(
            not count,
            f"{source} was trained on {count} rows of this test set; keep its protocol.seed, {protocol.seed},"
            " and the file's rows and their order",
        )

    def _read(self, file: h5py.File) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """The strain, the targets and the clean signals. It also fits `protocol` to the file."""
        shape = self._array(file, "strain").shape
        require(len(shape) == 2, f"{self.path}: strain must have shape (n, samples), not {shape}")
        require(
            shape[1] % 256 == 0,
            f"{self.path}: strain of shape {shape} must be (n, samples), with samples a multiple of 256",
        )
        gigabytes = 4e-9 * shape[0] * shape[1] * (1 + ("clean" in file))
        require(
            3e9 * gigabytes < psutil.virtual_memory().total,
            f"{self.path} holds {gigabytes:,.1f} GB of strain, which is over a third of the memory",
        )
        rate = np.squeeze(file["strain"].attrs.get("sample_rate", file.attrs.get("sample_rate", 0)))
        require(
            rate.dtype.kind in "fiu" and not rate.ndim and rate % 1 == 0,
            f"{self.path}: the attribute sample_rate must be a whole number, in Hz, not '{rate}'",
        )
        try:
            self.protocol = replace(
                self.protocol,
                samples=shape[1],
                sample_rate=int(rate) or self.protocol.sample_rate,
                time_shift=0.0,
            )
        except InputError as error:
            raise InputError(f"{self.path}: its sample rate and length make no window: {error}") from None
        targets = [self._target(file, name, shape[0]) for name in self.settings.targets]
        strain = self._values(file, "strain", shape, np.float32)
        silent = np.flatnonzero(~strain.any(axis=1))
        require(not len(silent), f"{self.path}: strain is all zeros in row {silent[:1].sum()}")
        clean = self._values(file, "clean", shape, np.float32) if "clean" in file else None
        return strain, np.reshape(targets, (len(targets), shape[0])).T, clean

    def _target(self, file: h5py.File, name: str, count: int) -> np.ndarray:
        column = self._array(file, name).shape == (count, 1)
        values = self._values(file, name, (count, 1) if column else (count,), np.float64).ravel()
        require(values.std() > 0, f"{self.path}: {name} is the same in every row")
        require(
            np.abs(values.astype(np.float32) - values).max() < _RESOLUTION * values.std(),
            f"{self.path}: {name} does not fit single precision; subtract an offset from it, or rescale it",
        )
        return values

    def _values(self, file: h5py.File, name: str, shape: tuple[int, ...], kind: type) -> np.ndarray:
        array = self._array(file, name)
        require(array.shape == shape, f"{self.path}: {name} has shape {array.shape}, and not {shape}")
        values = array.astype(kind)[()]
        bad = np.flatnonzero(~np.isfinite(values).reshape(len(values), -1).all(axis=1))
        if len(bad):
            more = f" and {len(bad) - 1} more" if len(bad) > 1 else ""
            raise InputError(f"{self.path}: {name} holds NaN or infinity in row {bad[0]}{more}")
        return values

    def _array(self, file: h5py.File, name: str) -> h5py.Dataset:
        array = file.get(name)
        if not isinstance(array, h5py.Dataset):
            hint = suggest(name, file) or f"; it holds {', '.join(list(file)[:12]) or 'nothing'}"
            raise InputError(f"{self.path} has no array '{name}'{hint}")
        require(array.dtype.kind in "fiub", f"{self.path}: {name} must hold real numbers, not {array.dtype}")
        return array


def fingerprints(strain: np.ndarray) -> Tensor:
    """A 64-bit hash of each row of float32 strain. It is the same in any file, at any place."""
    digests = b"".join(blake2b(np.ascontiguousarray(row).data, digest_size=8).digest() for row in strain)
    return torch.from_numpy(np.frombuffer(digests, np.int64).copy())


def _tensor(values: ArrayLike) -> Tensor:
    return torch.as_tensor(np.asarray(values), dtype=torch.float32)
