"""The binaries of a data set, and their fixed split into training, validation and test."""

import numpy as np
from numpy.typing import NDArray

from gravibert.errors import require
from gravibert.physics import conversions
from gravibert.settings import MAX_WAVEFORMS, Protocol

#: One binary in each row. The columns are `mass_1`, `mass_2`, `chi_1` and `chi_2`.
Binaries = NDArray[np.float64]

_TOO_MANY = f"a data set holds at most {MAX_WAVEFORMS:,} waveforms"


def split(protocol: Protocol) -> dict[str, Binaries]:
    """The protocol's binaries, shuffled by its seed and split into 80%, 10% and 10%.

    The order is random, so the first rows of a part are a fair smaller set.

    Returns:
        The parts, under the keys `train`, `val` and `test`.
    """
    rng = np.random.default_rng(protocol.seed)
    binaries = rng.permutation(grid(protocol)) if protocol.sampling == "grid" else draw(protocol, rng)
    count = len(binaries)
    require(count >= 20, f"the {protocol.sampling} has {count} points, and an 80/10/10 split needs 20")
    return dict(
        zip(("train", "val", "test"), np.split(binaries, [count * 8 // 10, count * 9 // 10]), strict=True)
    )


def grid(protocol: Protocol) -> Binaries:
    """Every allowed pair of masses on the protocol's grid, combined with every pair of its spins.

    >>> len(grid(Protocol()))
    97875
    """
    steps = int((protocol.mass_max - protocol.mass_min) / protocol.mass_step + 1e-9) + 1
    require(steps**2 <= 2 * MAX_WAVEFORMS, f"protocol.mass_step is too fine: {_TOO_MANY}")
    masses = (protocol.mass_min + protocol.mass_step * np.arange(steps))[
        np.stack(np.tril_indices(steps), axis=1)
    ]
    masses = masses[masses[:, 1] / masses[:, 0] >= protocol.min_mass_ratio - 1e-9]
    require(len(masses) * protocol.spin_steps**2 <= MAX_WAVEFORMS, f"the grid is too fine: {_TOO_MANY}")
    limit = protocol.spin_max if protocol.spin_steps > 1 else 0.0
    # Equal spins are merged, since copies of one binary could land in both the training and the test set.
    spin = np.unique(np.linspace(-limit, limit, protocol.spin_steps).round(12))
    spins = np.stack(np.meshgrid(spin, spin, indexing="ij"), axis=-1).reshape(-1, 2)
    return np.hstack([masses.repeat(len(spins), axis=0), np.tile(spins, (len(masses), 1))])


def draw(protocol: Protocol, rng: np.random.Generator) -> Binaries:
    """Draw binaries uniformly in the two masses and the two spins, with `mass_1 >= mass_2`.

    Args:
        protocol: The number of binaries, the ranges of mass and spin, and the lowest mass ratio.
        rng: The source of random numbers.
    """
    require(protocol.count <= MAX_WAVEFORMS, f"protocol.count is too large: {_TOO_MANY}")
    masses = np.empty((0, 2))
    while len(masses) < protocol.count:
        pairs = np.sort(rng.uniform(protocol.mass_min, protocol.mass_max, (protocol.count, 2)))[:, ::-1]
        masses = np.vstack([masses, pairs[pairs[:, 1] >= protocol.min_mass_ratio * pairs[:, 0]]])
    spins = rng.uniform(-protocol.spin_max, protocol.spin_max, (protocol.count, 2))
    return np.hstack([masses[: protocol.count], spins])


def chi_eff(binaries: Binaries) -> NDArray[np.float64]:
    """The effective spin of each row, as `conversions.chi_eff` defines it."""
    return conversions.chi_eff(*binaries.T)
