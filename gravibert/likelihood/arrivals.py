"""Draws arrival times, and with them sky positions, near the peaks of each detector's matched filter.

The draws serve to integrate the likelihood over time and sky by importance sampling. This is the idea of
cogwheel's coherent score, here with continuous times and directions. Times are counted in steps of the
likelihood's grid, and arrays have the shape `(templates, draws)` unless another is given.
"""

from dataclasses import dataclass

import numpy as np

from gravibert.physics.detectors import Direction

# The proposal follows each detector's likelihood to this power, which makes it a little broader.
_TEMPERING = 0.8
# The least mass of a cell of time, relative to the peak, so that every time can be drawn.
_FLOOR = 1e-9


class TimeDensity:
    """For each template, an unnormalised density in time that is constant between grid points.

    The cumulative mass runs on from one template to the next, so that one search serves them all.

    Args:
        heights: The density at the grid points, with shape `(templates, times)`. The mass of a cell is
            proportional to the sum of the heights at its two ends.
    """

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

    def within(self, low: np.ndarray, high: np.ndarray) -> "Interval":
        """The density cut to the times from `low` to `high`, which may differ from draw to draw."""
        start = self._total_at(low)
        return Interval(self, start, self._total_at(high) - start)

    def time_at(self, total: np.ndarray) -> np.ndarray:
        """The times at which the cumulative mass reaches `total`."""
        return np.interp(total, self._totals, np.arange(len(self._totals))) - self._offsets

    def height_at(self, time: np.ndarray) -> np.ndarray:
        """The unnormalised density at these times."""
        return self._masses.take((np.clip(time, 0, self._width - 1) + self._offsets).astype(np.intp))

    def _total_at(self, time: np.ndarray) -> np.ndarray:
        flat = np.clip(time, 1, self._width - 3) + self._offsets
        cell = flat.astype(np.intp)
        return self._totals.take(cell) + (flat - cell) * self._masses.take(cell)


@dataclass(frozen=True)
class Interval:
    """A `TimeDensity` that is cut to a range of times and normalised there.

    Attributes:
        whole: The density before it was cut.
        start: Its cumulative mass at the start of each range.
        mass: Its mass inside each range.
    """

    whole: TimeDensity
    start: np.ndarray
    mass: np.ndarray

    def draw(self, uniform: np.ndarray) -> np.ndarray:
        """Turn numbers that are uniform between 0 and 1 into times that follow the density."""
        return self.whole.time_at(self.start + uniform * self.mass)

    def density(self, time: np.ndarray) -> np.ndarray:
        """The normalised density at times that lie inside the range."""
        return self.whole.height_at(time) / (self.mass + 1e-30)


def draw_arrivals(
    log_likelihoods: np.ndarray, baselines: np.ndarray, uniform: np.ndarray
) -> tuple[np.ndarray, Direction, np.ndarray]:
    """Draw arrival times and directions for a source that may lie anywhere on the sky.

    The time at the first detector is drawn first. The time at the second then sets the zenith angle, and the
    time at the third sets the azimuth. An angle that no detector sets is drawn from the prior.

    Args:
        log_likelihoods: Half the squared matched-filter SNR, with shape `(detectors, templates, times)`.
        baselines: The positions of the other detectors relative to the first, in the network's frame and in
            steps of light travel time.
        uniform: Numbers that are uniform between 0 and 1, with shape `(3, templates, draws)`.

    Returns:
        The arrival times at the first detector, the directions, and the importance weights for a prior that
            is isotropic and has unit density in time.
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
    """Draw arrival times for a source whose direction is known. The result is as for `draw_arrivals`.

    Args:
        sky: The one direction to the source, in the network's frame.
        log_likelihoods: As for `draw_arrivals`.
        baselines: As for `draw_arrivals`.
        uniform: As for `draw_arrivals`. Only the first set is used.
    """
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
    """Draw the cosine in `arrival = time - length cos(zenith)`, with its density divided by the prior's."""
    window = second.within(time - length, time + length)
    arrival = window.draw(uniform)
    return np.clip((time - arrival) / length, -1 + 1e-7, 1 - 1e-7), 2 * length * window.density(arrival)


def _draw_azimuth(
    third: TimeDensity, centre: np.ndarray, reach: np.ndarray, uniform: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Draw the angle in `arrival = centre - reach cos(azimuth)`, with its density divided by the prior's.

    In the plane of the detectors the arrival time is stationary in azimuth, so drawing by arrival time almost
    never puts a source there. A quarter of the draws are therefore uniform in azimuth.
    """
    window, side = third.within(centre - reach, centre + reach), 2 * uniform - 1
    cosine = np.clip((centre - window.draw(np.abs(side))) / reach, -1, 1)
    # These draws are taken in whole blocks, because each block of a Sobol sequence is evenly spread.
    plain = np.arange(side.shape[1]) // 32 % 4 == 0
    cosine[:, plain] = np.cos(np.pi * side[:, plain])
    by_time = np.pi * reach * np.sqrt(1 - cosine**2) * window.density(centre - reach * cosine)
    return np.copysign(np.arccos(cosine), side), 0.25 + 0.75 * by_time
