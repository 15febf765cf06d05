"""Principal components, in which front ends and heads describe signals."""

import torch
from torch import Tensor


def leading_components(moments: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The largest eigenvalues of a matrix of second moments, in falling order, and their eigenvectors.

    Args:
        moments: A symmetric matrix `(features, features)`, such as a covariance.
        count: How many components to keep. There are at most `features`.

    Returns:
        The variances `(count,)`, and the unit directions as the columns of `(features, count)`.

    >>> leading_components(torch.diag(torch.tensor([1.0, 9.0, 4.0])), 2)[0]
    tensor([9., 4.])
    """
    variances, directions = torch.linalg.eigh(moments)
    return variances.flip(-1)[:count], directions.flip(-1)[:, :count]
