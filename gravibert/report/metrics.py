"""MAE and R2 (eq. 19), for validation and test alike."""

import torch
from torch import Tensor
from torchmetrics.functional import mean_absolute_error, r2_score


def accuracy(estimate: Tensor, truth: Tensor) -> dict[str, list[float]]:
    """Each column's MAE, in its own units, and R2.

    torchmetrics takes small sums of squares for zero, so R2 gets standardised values in float64.

    >>> accuracy(torch.tensor([[1.0], [2], [4]]), torch.tensor([[1.0], [2], [3]]))
    {'mae': [0.3333333333333333], 'r2': [0.5]}
    """
    estimate, truth = estimate.double(), truth.double()
    mean, std = truth.mean(dim=0), truth.std(dim=0).clamp(min=1e-30)
    return {
        "mae": torch.atleast_1d(mean_absolute_error(estimate, truth, truth.shape[1])).tolist(),
        "r2": r2_score((estimate - mean) / std, (truth - mean) / std, multioutput="raw_values").tolist(),
    }
