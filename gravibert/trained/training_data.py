"""What a regression checkpoint keeps of its training signals, to check later input against."""

from functools import singledispatch

import torch
from torch import Tensor

from gravibert.data.corpus import TEST_CHUNK, Part
from gravibert.data.signals import Signals
from gravibert.trained.checkpoint import Checkpoint
from gravibert.trained.scope.record import KEY, measure_scope

__all__ = ["KEY", "peak_range", "summary_of"]

_PHYSICAL = 1e-26, 1e-14  # bounds on the largest sample of a window of real strain
_MARGIN = 10.0  # the factor by which a window's largest sample may lie outside those of the training
_CHUNKS = 20  # of training signals, that are looked at


@singledispatch
def summary_of(training: Part) -> dict[str, Tensor]:
    """Of a user's own signals, only their size is known: the range of each window's largest sample."""
    chunks = training.chunks(TEST_CHUNK)[:_CHUNKS]
    peaks = torch.cat([training.batch(rows).strain.abs().amax(dim=1) for rows in chunks])
    return {"peaks": torch.stack(peaks.aminmax())}


@summary_of.register
def _(training: Signals) -> dict[str, Tensor]:
    return measure_scope(training).stored()


def peak_range(checkpoint: Checkpoint) -> tuple[float, float]:
    """The bounds on a window's largest sample, outside which it is in other units than the training's."""
    if (peaks := (checkpoint.content.get(KEY) or {}).get("peaks")) is None:
        return _PHYSICAL
    return float(peaks[0]) / _MARGIN, float(peaks[1]) * _MARGIN
