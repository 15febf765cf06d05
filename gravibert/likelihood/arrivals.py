"""Draws arrival times, and with them sky positions, where the detectors' own triggers are.

This is the idea of cogwheel's coherent score (Roulet et al. 2024), here with continuous times
and directions. Times are in steps of the likelihood's grid. Arrays are `(templates, draws)`.
"""

from dataclasses import dataclass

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

    def within(self, low: np.ndarray, high: np.ndarray) -> "Window":
        start = self._total_at(low)
        return Window(self, start, self._total_at(high) - start)

    def time_at(self, total: np.ndarray) -> np.ndarray:
        """The inverse of the cumulative mass."""
        return np.interp(total, self._totals, np.arange(len(self._totals))) - self._offsets

    def height_at(self, time: np.ndarray) -> np.ndarray:
        return self._masses.take((np.clip(time, 0, self._width - 1) + self._offsets).astype(np.intp))

    def _total_at(self, time: np.ndarray) -> np.ndarray:
        flat = np.clip(time, 1, self._width - 3) + self._offsets
        cell = flat.astype(np.intp)
        return self._totals.take(cell) + (flat - cell) * self._masses.take(cell)


@dataclass(frozen=True)
class Window:
    """A density cut to a range of times, which differs from draw to draw."""

    whole: TimeDensity
    start: np.ndarray
    mass: np.ndarray

    def draw(self, uniform: np.ndarray) -> np.ndarray:
        return self.whole.time_at(self.start + uniform * self.mass)

    def density(self, time: np.ndarray) -> np.ndarray:
        return self.whole.height_at(time) / (self.mass + 1e-30)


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
    heights = _heights(log_likelihoods)
    others = [TimeDensity(rows) for rows in heights[1:]]
    coincident = heights[0].astype(float)
    for density, baseline in zip(others, baselines, strict=True):
        coincident *= density.mass_within(int(np.linalg.norm(baseline)) + 2)
    first = TimeDensity(coincident).within(np.array(0.0), np.array(np.inf))
    time = first.draw(uniform[0])
    cos_zenith, azimuth, weight = 2 * uniform[1] - 1, 2 * np.pi * uniform[2], 1 / first.density(time)
    if len(others) > 0:
        cos_zenith, ratio = _draw_zenith(others[0], time, baselines[0, 2], uniform[1])
        weight /= ratio
    if len(others) > 1:
        across, _, along = baselines[1]
        azimuth, ratio = _draw_azimuth(
            others[1], time - along * cos_zenith, across * np.sqrt(1 - cos_zenith**2), uniform[2]
        )
        weight /= ratio
    return time, Direction(cos_zenith.astype(np.float32), azimuth.astype(np.float32)), weight


def draw_arrivals_from(
    sky: Direction, log_likelihoods: np.ndarray, baselines: np.ndarray, uniform: np.ndarray
) -> tuple[np.ndarray, Direction, np.ndarray]:
    """The same for a source in one known direction."""
    lags = np.append(0, np.round(baselines @ sky.vectors()[0])).astype(int)
    aligned = np.sum(
        [np.roll(rows, lag, axis=-1) for rows, lag in zip(log_likelihoods, lags, strict=True)], axis=0
    )
    first = TimeDensity(_heights(aligned)).within(np.array(0.0), np.array(np.inf))
    time = first.draw(uniform[0])
    direction = Direction(
        *(np.full(time.shape, angle, np.float32) for angle in (sky.cos_zenith, sky.azimuth))
    )
    return time, direction, 1 / first.density(time)


def _heights(log_likelihoods: np.ndarray) -> np.ndarray:
    return np.exp(
        np.maximum(_TEMPERING * (log_likelihoods - log_likelihoods.max(axis=-1, keepdims=True)), -40)
    )


def _draw_zenith(
    second: TimeDensity, time: np.ndarray, length: float, uniform: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The cosine in `arrival = time - length cos(zenith)`, and its density over the prior's."""
    window = second.within(time - length, time + length)
    arrival = window.draw(uniform)
    return np.clip((time - arrival) / length, -1 + 1e-7, 1 - 1e-7), 2 * length * window.density(arrival)


def _draw_azimuth(
    third: TimeDensity, centre: np.ndarray, reach: np.ndarray, uniform: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The angle in `arrival = centre - reach cos(azimuth)`, and its density over the prior's.

    Drawing by arrival time all but never gives a source in the detectors' plane, where that time
    stands still. So a quarter of the draws are uniform in azimuth.
    """
    window, side = third.within(centre - reach, centre + reach), 2 * uniform - 1
    cosine = np.clip((centre - window.draw(np.abs(side))) / reach, -1, 1)
    plain = np.arange(side.shape[1]) // 32 % 4 == 0  # whole blocks of a Sobol sequence are evenly spread
    cosine[:, plain] = np.cos(np.pi * side[:, plain])
    by_time = np.pi * reach * np.sqrt(1 - cosine**2) * window.density(centre - reach * cosine)
    return np.copysign(np.arccos(cosine), side), 0.25 + 0.75 * by_time
