"""The peaks in several detectors' matched filters that one wave can have caused."""

from collections.abc import Sequence

import torch
from torch import Tensor

#: The light travel time between the sites of `DETECTORS`, in seconds.
TRAVEL = ((0.0, 0.0100, 0.0273), (0.0100, 0.0, 0.0264), (0.0273, 0.0264, 0.0))
_TIMING_ERROR = 0.002


def coincident_peaks(
    power: Tensor, step: float, travel: Sequence[Sequence[float]] = TRAVEL
) -> tuple[Tensor, Tensor]:
    """The height and index of each detector's peak in `power`, `(..., detectors, times)`, `step` s apart.

    The loudest detector sets the time; the others have their highest peak within its light cone.
    """
    times = torch.arange(power.shape[-1], device=power.device)
    first = power.flatten(-2).argmax(dim=-1)
    reach = (power.new_tensor(travel)[first // len(times)] + _TIMING_ERROR) / step
    near = (times - first[..., None, None] % len(times)).abs() <= reach[..., None]
    return power.masked_fill(~near, -1).max(dim=-1)
