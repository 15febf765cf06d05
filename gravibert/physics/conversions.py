"""Conversions between the parameters of a binary, and the time that its inspiral takes.

Masses are in solar masses and in the detector frame. This module imports neither LAL nor torch, so that
simulation workers and training can both use it.
"""

import math
from typing import TYPE_CHECKING, TypeVar

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor

#: A number, an array or a tensor. Each conversion works element by element.
Real = TypeVar("Real", float, np.ndarray, "Tensor")

#: The mass of the Sun as a time, `G M / c^3`, in seconds. It equals `lal.MTSUN_SI`.
SOLAR_MASS_SECONDS = 4.925490947641267e-6


def chirp_mass(mass_1: Real, mass_2: Real) -> Real:
    """The chirp mass of two masses, `Mc = (m1 m2)^(3/5) / (m1 + m2)^(1/5)`.

    >>> round(chirp_mass(36.0, 29.0), 1)
    28.1
    """
    return (mass_1 * mass_2) ** 0.6 / (mass_1 + mass_2) ** 0.2


def component_masses(chirp_mass: Real, mass_ratio: Real) -> tuple[Real, Real]:
    """The two masses of a binary, `m1 = Mc (1 + q)^(1/5) / q^(3/5)` and `m2 = q m1`.

    Args:
        chirp_mass: `Mc`.
        mass_ratio: `q = m2 / m1`, with `0 < q <= 1`.
    """
    mass_1 = chirp_mass * (1 + mass_ratio) ** 0.2 / mass_ratio**0.6
    return mass_1, mass_1 * mass_ratio


def chi_eff(mass_1: Real | float, mass_2: Real, chi_1: Real, chi_2: Real) -> Real:
    """The effective spin, `(m1 chi_1 + m2 chi_2) / (m1 + m2)`, which lies between -1 and 1.

    Args:
        mass_1: The first mass. Only the ratio of the masses matters, so they may be given as 1 and `q`.
        mass_2: The second mass.
        chi_1: The first body's dimensionless spin along the orbital angular momentum.
        chi_2: The same for the second body.
    """
    return (mass_1 * chi_1 + mass_2 * chi_2) / (mass_1 + mass_2)


def chirp_time(chirp_mass: Real, frequency: Real) -> Real:
    """The seconds that remain until the merger, `t = (5 / 256) Mc^(-5/3) (pi f)^(-8/3)` with `G = c = 1`.

    This is the leading order for a circular orbit. It ignores the mass ratio and the spins, and it is
    accurate only well below the frequency of the merger.

    Args:
        chirp_mass: `Mc`.
        frequency: The frequency `f` of the gravitational wave in Hz, which is twice that of the orbit.

    >>> round(chirp_time(30.0, 20.0), 2)
    0.76
    """
    return 5 / 256 * (chirp_mass * SOLAR_MASS_SECONDS) ** (-5 / 3) * (math.pi * frequency) ** (-8 / 3)


def frequency_before_merger(chirp_mass: float, seconds: float) -> float:
    """The inverse of `chirp_time`, `f = (5 Mc / (256 t))^(3/8) / (pi Mc)` in Hz, with the same validity.

    Cached waveforms start at this frequency, so even a change in its rounding would change them.

    Args:
        chirp_mass: `Mc`.
        seconds: The time `t` that remains until the merger.

    >>> round(frequency_before_merger(30.0, chirp_time(30.0, 20.0)), 9)
    20.0
    """
    mass = chirp_mass * SOLAR_MASS_SECONDS
    return (5 * mass / (256 * seconds)) ** 0.375 / (math.pi * mass)
