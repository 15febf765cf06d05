"""What every data set is to the rest of the package."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gravibert.settings import Data, parse_count

SIZES = {"train": "size", "val": "val_size", "test": "test_size"}
"""Each part, and the setting that sizes it."""
PARTS = tuple(SIZES)

Rows = NDArray[np.int64]


class Batch(NamedTuple):
    strain: Tensor  # (n, samples) in physical units, with zeros for padding; under `lvk`, windows
    parameters: Tensor  # a row for each signal
    seed: int  # for whatever else is drawn for this batch
    clean: Tensor | None = None  # the signals without noise or shift, for a task that needs them

    def to(self, device: torch.device, non_blocking: bool = False) -> "Batch":
        return self._map(lambda tensor: tensor.to(device, non_blocking=non_blocking))

    def split(self, count: int) -> list["Batch"]:
        """Even parts, each with a seed of its own."""
        return [self._part(index, count) for index in range(count)]

    def repeated(self, times: int) -> "Batch":
        return self._map(lambda tensor: torch.cat([tensor] * times))

    def _part(self, index: int, count: int) -> "Batch":
        return self._map(lambda tensor: tensor.tensor_split(count)[index])._replace(seed=self.seed + index)

    def _map(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        clean = None if self.clean is None else change(self.clean)
        return Batch(change(self.strain), change(self.parameters), self.seed, clean)


class Examples(NamedTuple):
    """Noise-free training signals, for a front end to be fitted to."""

    clean: Tensor
    lengths: Tensor
    sources: Tensor


class Part(ABC):
    """The training, validation or test signals of a data set."""

    whitening: Tensor

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def batch(self, rows: Rows, fresh: np.random.Generator | None = None) -> Batch:
        """Noisy strain. It is the same every time, unless `fresh` supplies another draw."""

    @abstractmethod
    def examples(self, count: int) -> Examples: ...

    def chunks(self, size: int) -> list[Rows]:
        return np.array_split(np.arange(len(self)), math.ceil(len(self) / size))


class Corpus(ABC):
    """A data set. Making one checks the settings, and writes nothing."""

    settings: Data
    counts: dict[str, int]
    detector: str  # with the next two, what a run records of it
    approximant: str
    curve_digest: str

    def simulate(self, *parts: str) -> None:  # noqa: B027, as not every data set has a cache
        """Make the waveforms that these parts, or all three, still lack."""

    @abstractmethod
    def open(self, part: str) -> Part: ...

    @abstractmethod
    def stand_in(self, count: int) -> Batch:
        """A batch of the right shape, to time a step on before anything is simulated."""

    def _wanted(self, part: str) -> int | None:
        return parse_count(SIZES[part], getattr(self.settings, SIZES[part]))
