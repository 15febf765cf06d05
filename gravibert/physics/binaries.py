"""Draws binaries that cover an event's default prior, and weights them to that prior."""

import numpy as np

from gravibert.physics.parameters import BOUNDS
from gravibert.physics.templates import INTRINSIC


def draw_binaries(
    count: int, rng: np.random.Generator, chirp_masses: tuple[float, float] = BOUNDS["chirp_mass"]
) -> dict[str, np.ndarray]:
    """Draw binaries that are uniform in the logarithm of chirp mass, in mass ratio and in each spin.

    Args:
        count: The number of binaries.
        rng: The source of random numbers.
        chirp_masses: The lowest and highest chirp mass, in solar masses. The other ranges are `BOUNDS`.

    Returns:
        An array for each of `chirp_mass`, `mass_ratio`, `chi_1` and `chi_2`.
    """
    binaries = {name: rng.uniform(*BOUNDS[name], count) for name in INTRINSIC}
    low, high = np.log(chirp_masses)
    return binaries | {"chirp_mass": np.exp(rng.uniform(low, high, count))}


def prior_weights(chirp_mass: np.ndarray, mass_ratio: np.ndarray) -> np.ndarray:
    """The unnormalised weights that make the draws of `draw_binaries` uniform in the two masses.

    They are the Jacobian `|d(m1, m2) / d(ln Mc, q)| = Mc^2 (1 + q)^(2/5) / q^(6/5)`.

    Args:
        chirp_mass: `Mc` of each binary.
        mass_ratio: `q = m2 / m1` of each binary.
    """
    return chirp_mass**2 * (1 + mass_ratio) ** 0.4 / mass_ratio**1.2
