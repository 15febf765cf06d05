"""The prior of a function of one parameter, as one of bilby's own classes, so that any bilby reads it."""

from collections.abc import Callable

import numpy as np
from bilby.core.prior import DeltaFunction, Interped, Prior, Uniform

from gravibert.errors import InputError, require

Function = Callable[[np.ndarray], np.ndarray]
"""A function that acts on each element of an array."""

_NODES = 100_001
_TABLE_SIZES = 2001, 20_001, 100_001
_TOLERANCE = 1e-4
"""A table's cumulative distribution is this close to the true one, or closer."""


def require_within(name: str, prior: Prior, low: float, high: float) -> None:
    """Refuse the prior of the parameter `name` if it reaches below `low` or above `high`."""
    require(
        low <= prior.minimum <= prior.maximum <= high,
        f"{name} must stay within {low:g} to {high:g}, but runs from {prior.minimum:g} to {prior.maximum:g}",
    )


def nodes(low: float, high: float) -> np.ndarray:
    """Points from `low` to `high` that crowd towards both ends, where a conversion may be steep."""
    return np.interp(-np.cos(np.linspace(0, np.pi, _NODES)), [-1, 1], [low, high])


def converted(prior: Prior, function: Function, name: str, flat: type[Prior] | None = None) -> Prior:
    """The prior of `y = f(x)`, which is `p(y) = p(x) |dx / dy|`.

    Args:
        prior: That of `x`. It must be bounded.
        function: `f`, which must be monotonic.
        name: The name of `y`.
        flat: The class of bilby's that a uniform prior turns into, if there is one.
    """
    ends = function(np.array([prior.minimum, prior.maximum], float))
    if prior.is_fixed:
        return DeltaFunction(float(ends[0]), name=name)
    if flat and type(prior) is Uniform:
        return flat(float(ends.min()), float(ends.max()), name=name)
    points = nodes(prior.minimum, prior.maximum)
    values, below = function(points), prior.cdf(points)
    return (
        tabulated(values, below, name) if ends[0] < ends[1] else tabulated(values[::-1], -below[::-1], name)
    )


def tabulated(values: np.ndarray, cumulative: np.ndarray, name: str) -> Prior:
    """The smallest `Interped` prior that follows a cumulative distribution to within 0.0001.

    Args:
        values: Ascending values of the parameter.
        cumulative: The distribution at those values. It may have any scale and offset.
        name: The parameter's name.
    """
    cumulative = (cumulative - cumulative[0]) / (cumulative[-1] - cumulative[0])
    for size in _TABLE_SIZES:
        grid = np.linspace(values[0], values[-1], size)
        density = np.gradient(np.interp(grid, values, cumulative), grid[1] - grid[0])
        table = Interped(grid, np.maximum(density, 0), name=name)
        if np.abs(table.cdf(values) - cumulative).max() < _TOLERANCE:
            return table
    raise InputError(f"this prior is too sharp for its range to be converted to {name}; give {name} itself")
