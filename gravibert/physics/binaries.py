"""Masses and spins that cover an event's default prior evenly, and their weights under it."""

import numpy as np

from gravibert.physics.parameters import BOUNDS
from gravibert.physics.templates import INTRINSIC


def draw_binaries(
    count: int, rng: np.random.Generator, chirp_masses: tuple[float, float] = BOUNDS["chirp_mass"]
) -> dict[str, np.ndarray]:
    """Uniform within the prior's bounds; the chirp mass, in its logarithm."""
    binaries = {name: rng.uniform(*BOUNDS[name], count) for name in INTRINSIC}
    low, high = np.log(chirp_masses)
    return binaries | {"chirp_mass": np.exp(rng.uniform(low, high, count))}


def prior_weights(chirp_mass: np.ndarray, mass_ratio: np.ndarray) -> np.ndarray:
    """What makes those draws uniform in the two masses."""
    return chirp_mass**2 * (1 + mass_ratio) ** 0.4 / mass_ratio**1.2
