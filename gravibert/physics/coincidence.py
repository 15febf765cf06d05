"""Finds the peaks in several detectors' matched filters that a single wave can have caused."""

from collections.abc import Sequence

import torch
from torch import Tensor

#: The light travel times between H1, L1 and V1, in seconds and in the order of `DETECTORS`. They are
#: `Network.travel_times` rounded to 0.1 ms, and are written out so that a network can use them without LAL.
TRAVEL = ((0.0, 0.0100, 0.0273), (0.0100, 0.0, 0.0264), (0.0273, 0.0264, 0.0))
# The seconds by which noise may move a peak beyond the light travel time.
_TIMING_ERROR = 0.002


def coincident_peaks(
    power: Tensor, step: float, travel: Sequence[Sequence[float]] = TRAVEL
) -> tuple[Tensor, Tensor]:
    """Find one peak in each detector, such that all are within the light travel time of the loudest.

    The highest peak of all sets the time. Each other detector gives its highest sample that lies within the
    light travel time of that peak, plus 2 ms.

    Args:
        power: The squared SNR, with shape `(..., detectors, times)`.
        step: The seconds between its samples.
        travel: The light travel time between each pair of detectors, in seconds.

    Returns:
        The height and the index in time of each peak, both with shape `(..., detectors)`.
    """
    times = torch.arange(power.shape[-1], device=power.device)
    first = power.flatten(-2).argmax(dim=-1)
    reach = (power.new_tensor(travel)[first // len(times)] + _TIMING_ERROR) / step
    near = (times - first[..., None, None] % len(times)).abs() <= reach[..., None]
    return power.masked_fill(~near, -1).max(dim=-1)
