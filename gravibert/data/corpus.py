"""What every data set is to the rest of the package."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from gravibert.errors import InputError, require
from gravibert.settings import Data, Protocol, parse_count

SIZES = {"train": "size", "val": "val_size", "test": "test_size"}
"""Each part, and the setting that sizes it."""
PARTS = tuple(SIZES)
TEST_CHUNK = 250
"""The signals that a test reads at once."""

Rows = NDArray[np.int64]


class Batch(NamedTuple):
    """Some signals, as a task gets them.

    Attributes:
        strain: `(n, samples)` in physical units, with zeros for padding; under `protocol=lvk`, windows.
        parameters: `(n, targets)`: by default `mass_1`, `mass_2`, `chi_eff` and `luminosity_distance`.
        seed: For whatever else is drawn for this batch, such as masks.
        clean: The signals without noise or shift, for a task that sets `needs_clean`.
    """

    strain: Tensor
    parameters: Tensor
    seed: int
    clean: Tensor | None = None

    def to(self, device: torch.device, non_blocking: bool = False) -> "Batch":
        """The batch on that device."""
        return self._map(lambda tensor: tensor.to(device, non_blocking=non_blocking))

    def split(self, count: int) -> list["Batch"]:
        """Even parts, each with a seed of its own."""
        return [self._part(index, count) for index in range(count)]

    def repeated(self, times: int) -> "Batch":
        """The batch with all its signals so many times over."""
        return self._map(lambda tensor: torch.cat([tensor] * times))

    def _part(self, index: int, count: int) -> "Batch":
        return self._map(lambda tensor: tensor.tensor_split(count)[index])._replace(seed=self.seed + index)

    def _map(self, change: Callable[[Tensor], Tensor]) -> "Batch":
        clean = None if self.clean is None else change(self.clean)
        return Batch(change(self.strain), change(self.parameters), self.seed, clean)


class Examples(NamedTuple):
    """Noise-free training signals, for a front end to be fitted to.

    Attributes:
        clean: `(n, samples)`.
        lengths: How many samples of each are not padding.
        sources: A row of parameters for each.
    """

    clean: Tensor
    lengths: Tensor
    sources: Tensor


class Part(ABC):
    """The training, validation or test signals of a data set.

    Attributes:
        whitening: The filter at the frequencies of a window's `rfft` that gives its noise a power of 2.
        parameters: A row for each signal. A regression scales its targets by their range.
    """

    whitening: Tensor
    parameters: Tensor

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def batch(self, rows: Rows, fresh: np.random.Generator | None = None) -> Batch:
        """These rows as noisy strain. It is the same every time, unless `fresh` supplies another draw."""

    def examples(self, count: int) -> Examples:
        """Up to `count` signals without their noise."""
        raise InputError(
            "this model or task needs signals without noise, which the data set lacks;"
            " add an array `clean` to it, or choose model=compact"
        )

    def example(self) -> dict[str, np.ndarray]:
        """Time series of the first signal, for the report to show; none, if its noise is not known."""
        return {}

    def chunks(self, size: int) -> list[Rows]:
        """All the rows in order, in even groups of at most `size`."""
        return np.array_split(np.arange(len(self)), math.ceil(len(self) / size))


class Corpus(ABC):
    """A data set. A subclass need only define `open`. Making one checks the settings, and writes nothing.

    Args:
        settings: The run's. The other keys of the setting `dataset` give a subclass further arguments.

    Attributes:
        protocol: Has the length and the sample rate of a window. A data set may replace it.
    """

    def __init__(self, settings: Data) -> None:
        self.settings, self.protocol = settings, settings.protocol

    @abstractmethod
    def open(self, part: str) -> Part:
        """The signals of `train`, `val` or `test`. Each call must give the same ones."""

    @cached_property
    def counts(self) -> dict[str, int]:
        """The number of signals in each part."""
        return {part: len(self.open(part)) for part in PARTS}

    @cached_property
    def record(self) -> dict[str, Any]:
        """What a run records of the data beside its settings. `inputs` has a digest of each file."""
        return {"inputs": {}}

    @property
    def words(self) -> list[str]:
        """What stands for the data in the name of a run's folder."""
        return [type(self).__name__]

    def count(self, part: str, available: int) -> int:
        """How many of a part's signals the settings `size`, `val_size` and `test_size` ask for."""
        name = SIZES[part]
        wanted = parse_count(name, getattr(self.settings, name)) or available
        require(  # the paper's 80k and 10k are round figures for the whole part
            wanted <= 1.03 * available,
            f"{name}={getattr(self.settings, name)}, but the {part} part has only {available:,} signals",
        )
        return self.settings.limited(part, min(wanted, available))

    def stand_in(self, count: int) -> Batch:
        """A batch of the right shape, to size and time a step before anything is simulated."""
        signals = self.open("val")
        return signals.batch(np.arange(count) % len(signals))

    def announce(self, parts: Sequence[str], whole: Sequence[str] = ()) -> None:  # noqa: B027
        """Log what it will cost to make these parts, and all the signals of the parts in `whole`."""

    def simulate(self, *parts: str) -> None:  # noqa: B027
        """Make the signals that these parts, or all three, still lack in the cache."""

    def prepare(self) -> None:  # noqa: B027
        """Make and check all that training will read, so that no fault in it shows only later."""

    def seen(self) -> Tensor:
        """A fingerprint of each training and validation signal that may turn up in another data set."""
        return torch.empty(0, dtype=torch.int64)

    def check_unseen(self, source: Path, trained: dict[str, Any], protocol: Protocol, seen: Tensor) -> None:  # noqa: B027
        """Refuse a checkpoint that was trained on signals of the test part.

        Args:
            source: The checkpoint's file.
            trained: The settings that it records.
            protocol: Its protocol.
            seen: What `seen` gave for its data, and for those of any checkpoint that it started from.
        """
