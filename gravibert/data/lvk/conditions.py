"""Observing conditions at random: which detectors are on, their noise, and how well that is known."""

from dataclasses import dataclass

import numpy as np

from gravibert.data.lvk.window import BAND, FREQUENCIES, LOWEST_CUT
from gravibert.physics.curves import find_curve, read_curve
from gravibert.settings import Observing

_UPTIME = np.array([0.8, 0.8, 0.5])  # the chance that each of H1, L1 and V1 is observing
_BAND = FREQUENCIES[BAND]
# Each curve is bent by a random offset in ln ASD at each of these frequencies, and linearly in between.
_KNOTS = np.log([20, 26, 36, 60, 120, 250, 512])
_WIGGLE_MEANS = np.array([0.4, 0.15, 0, 0, 0, 0, 0])  # real curves rise sooner towards 20 Hz
_WIGGLES = np.array([0.7, 0.4, 0.25, 0.2, 0.2, 0.2, 0.25])  # standard deviations
_BETWEEN_KNOTS = np.array([np.interp(np.log(_BAND), _KNOTS, row) for row in np.eye(len(_KNOTS))])
_LINES = 8  # narrow spectral lines in each curve


@dataclass(frozen=True)
class Conditions:
    """One state of the detector network.

    The arrays have a row for each detector that is present, at `FREQUENCIES`, and are zero out of band.

    Attributes:
        present: The index in `DETECTORS` of each detector that is observing.
        sensitivity: `1 / ASD`, as an analyst would estimate it.
        colour: The true ASD over that estimate.
    """

    present: list[int]
    sensitivity: np.ndarray
    colour: np.ndarray


class Observatories:
    """LIGO and Virgo, with noise anywhere between the curves that `settings` names."""

    def __init__(self, settings: Observing) -> None:
        self.curves = [
            read_curve(find_curve(name)) for name in (*settings.ligo_curves, *settings.virgo_curves)
        ]
        self._ligo, self._virgo = np.split(
            np.log([curve.at(_BAND) for curve in self.curves]), [len(settings.ligo_curves)]
        )

    @property
    def typical(self) -> np.ndarray:
        """`1 / ASD` of the geometric mean of LIGO's curves, at `FREQUENCIES`."""
        return _widened(np.exp(-self._ligo.mean(axis=0)))

    def draw(self, rng: np.random.Generator) -> Conditions:
        """Random conditions, with at least one detector observing.

        Each ASD lies between two of the named curves. It gets a random scale, smooth bends, narrow lines and
        the error of an estimate, and sometimes a band that ends early.
        """
        while not (present := np.flatnonzero(rng.random(3) < _UPTIME).tolist()):
            pass
        ligo, virgo = _between(self._ligo, rng), _between(self._virgo, rng) + rng.uniform(0, np.log(3))
        log_asd = np.array([ligo, ligo, virgo])[present] + rng.normal(0, 0.2, (len(present), 1))
        log_asd += rng.normal(_WIGGLE_MEANS, _WIGGLES, (len(present), len(_KNOTS))) @ _BETWEEN_KNOTS
        for row in log_asd:
            centres = np.searchsorted(_BAND, np.exp(rng.uniform(_KNOTS[0], _KNOTS[-1], _LINES)))
            for centre, width in zip(centres, rng.integers(1, 6, _LINES), strict=True):
                row[centre : centre + width] += rng.uniform(0, 3)
        colour = _misjudgement(log_asd.shape, rng)
        colour *= rng.choice([512, 460, rng.uniform(LOWEST_CUT, 512)], p=[0.6, 0.3, 0.1]) >= _BAND
        return Conditions(present, _widened(colour * np.exp(-log_asd)), _widened(colour))


def _between(curves: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    one, other = curves[rng.integers(len(curves), size=2)]
    return one + rng.random() * (other - one)


def _misjudgement(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """The true ASD over its estimate.

    It is 1 in 40% of the draws, which stand for a published curve. In the others the PSD is a median over
    `n` stretches of data, from 6 to 60, which scatters like a gamma variate of shape `n / 2`.
    """
    if rng.random() < 0.4:
        return np.ones(shape)
    half = np.exp(rng.uniform(np.log(3), np.log(30)))
    return np.sqrt(half / rng.standard_gamma(half, shape))


def _widened(band: np.ndarray) -> np.ndarray:
    whole = np.zeros((*band.shape[:-1], len(FREQUENCIES)), np.float32)
    whole[..., BAND] = band
    return whole
