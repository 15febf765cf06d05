"""A folder of real, unlabelled strain, cut into windows for pretraining."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from gravibert.data.corpus import Batch, Examples, Part, Rows
from gravibert.data.lvk.mergers import Mergers
from gravibert.data.lvk.window import DURATION, unsuited, window_of
from gravibert.data.segment import Layout, recorded_segment
from gravibert.data.strain.files import read_strain
from gravibert.data.strain.series import Strain
from gravibert.errors import InputError, require
from gravibert.likelihood.aligned import Segment
from gravibert.physics.parameters import BOUNDS

MAX_WINDOWS = 200_000  # 3.7 GB


class Recordings(Part):
    """One part of a data set of real strain.

    Args:
        windows: Its share of what `read_windows` gives.
        simulated: Supplies the whitening, and the signals that the front end's templates are chosen from.
    """

    def __init__(self, windows: Tensor, simulated: Mergers) -> None:
        self.windows, self.simulated, self.whitening = windows, simulated, simulated.whitening

    def __len__(self) -> int:
        return len(self.windows)

    def batch(self, rows: Rows, fresh: np.random.Generator | None = None) -> Batch:
        """These windows. Real strain has no labels, so every parameter is NaN."""
        return Batch(self.windows[rows], torch.full((len(rows), len(BOUNDS) + 1), torch.nan), int(rows[0]))

    def examples(self, count: int) -> Examples:
        """Simulated signals without noise, to which the front end fits its templates."""
        return self.simulated.examples(count)


def read_windows(paths: list[Path]) -> Tensor:
    """A window for each GPS second, in order of time, with every detector that has clean data around it."""
    seconds: dict[int, dict[str, Tensor]] = defaultdict(dict)
    for path in paths:
        strain = read_strain(path)
        for gps, segment in _segments(strain):
            require(not unsuited(segment), f"{path}: {unsuited(segment)}")
            seconds[gps][strain.detector] = window_of(segment)
        require(len(seconds) <= MAX_WINDOWS, f"{path.parent} holds over {MAX_WINDOWS:,} s of strain")
    require(len(seconds) >= 20, f"{paths[0].parent} holds only {len(seconds)} clean windows, of 20 needed")
    return torch.cat([torch.stack(list(seconds[gps].values())).sum(dim=0) for gps in sorted(seconds)])


def _segments(strain: Strain) -> Iterator[tuple[int, Segment]]:
    """Vetoed seconds count as gaps, so that they enter neither a window nor its PSD."""
    strain = replace(strain, values=np.where(strain.vetoed, np.nan, strain.values))
    for gps in range(math.ceil(strain.start + DURATION / 2), int(strain.end - DURATION / 2) + 1):
        try:
            yield gps, recorded_segment([strain.around(gps, reach=24)], [], Layout(gps))
        except InputError:  # a gap, or too little data for a PSD
            continue
