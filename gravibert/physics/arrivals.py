"""Draws arrival times, and with them sky positions, where the detectors' own triggers are.

This is the idea of cogwheel's coherent score (Roulet et al. 2024), here with continuous times
and directions. Times are in steps of the likelihood's grid. Arrays are `(templates, draws)`.
"""

import numpy as np

from gravibert.physics.detectors import Direction

_TEMPERING = 0.8
_FLOOR = 1e-9


class TimeDensity:
    """For each row of `heights`, a density that is constant between neighbouring grid points."""

    def __init__(self, heights: np.ndarray) -> None:
        rows, self._width = heights.shape
        masses = np.full(heights.shape, _FLOOR)
        masses[:, :-1] += (heights[:, :-1] + heights[:, 1:]) / heights.max(axis=1, keepdims=True)
        self._masses = masses.ravel()
        self._totals = np.concatenate([[0.0], np.cumsum(self._masses)])
        self._offsets = self._width * np.arange(rows)[:, None]

    def mass_within(self, reach: int) -> np.ndarray:
        """The mass within `reach` steps of each grid point."""
        totals = self._totals[:-1].reshape(-1, self._width)
        padded = np.pad(totals, ((0, 0), (reach, reach)), mode="edge")
        return padded[:, 2 * reach :] - padded[:, : -2 * reach]

    def draw(self, uniform: np.ndarray, low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Times between `low` and `high`, and one over their density there."""
        start, stop = self._total_at(low), self._total_at(high)
        mass = stop - start
        flat = np.interp(start + uniform * mass, self._totals, np.arange(len(self._totals)))
        return flat - self._offsets, mass / self._masses.take(flat.astype(np.intp))

    def _total_at(self, time: np.ndarray) -> np.ndarray:
        flat = np.clip(time, 1, self._width - 3) + self._offsets
        cell = flat.astype(np.intp)
        return self._totals.take(cell) + (flat - cell) * self._masses.take(cell)


def draw_arrivals(
    log_likelihoods: np.ndarray, baselines: np.ndarray, uniform: np.ndarray
) -> tuple[np.ndarray, Direction, np.ndarray]:
    """Arrival times at the first detector, directions, and their importance weights.

    The weights are for a prior that is isotropic and has unit density in time.

    Args:
        log_likelihoods: Half the squared SNR, `(detectors, templates, times)`.
        baselines: Positions of the later detectors from the first, in the network's frame.
        uniform: Three sets of uniform numbers.
    """
    relative = log_likelihoods - log_likelihoods.max(axis=-1, keepdims=True)
    heights = np.exp(np.maximum(_TEMPERING * relative, -40))
    others = [TimeDensity(rows) for rows in heights[1:]]
    coincident = heights[0].astype(float)
    for density, baseline in zip(others, baselines, strict=True):
        coincident *= density.mass_within(int(np.linalg.norm(baseline)) + 2)
    time, weight = TimeDensity(coincident).draw(uniform[0], np.array(0.0), np.array(np.inf))
    cos_zenith, azimuth = 2 * uniform[1] - 1, 2 * np.pi * uniform[2]
    if len(others) > 0:
        cos_zenith, ratio = _draw_cosine(others[0], time, baselines[0, 2], uniform[1])
        weight *= ratio / 2
    if len(others) > 1:
        across, _, along = baselines[1]
        reach = across * np.sqrt(1 - cos_zenith**2)
        side = 2 * uniform[2] - 1
        cosine, ratio = _draw_cosine(others[1], time - along * cos_zenith, reach, np.abs(side))
        azimuth = np.copysign(np.arccos(cosine), side)
        weight *= ratio / (np.pi * np.sqrt(1 - cosine**2))
    return time, Direction(cos_zenith.astype(np.float32), azimuth.astype(np.float32)), weight


def _draw_cosine(
    density: TimeDensity, centre: np.ndarray, reach: np.ndarray, uniform: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The cosine in `arrival = centre - reach cosine`, and one over its density."""
    arrival, weight = density.draw(uniform, centre - reach, centre + reach)
    return np.clip((centre - arrival) / reach, -1 + 1e-7, 1 - 1e-7), weight / reach
