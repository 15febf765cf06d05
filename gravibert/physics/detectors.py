"""Where the detectors are and how they respond to a wave, for many directions at once.

Antenna patterns are one complex number, `G = F+ - i Fx`, which a turn of the polarisation
angle multiplies by `exp(2 i psi)`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import lal
import numpy as np

from gravibert.errors import InputError

EARTH_RADIUS_SECONDS = 0.0213
"""No detector receives a wave more than this before or after the Earth's centre does."""

_SIDEREAL_RATE = 2 * np.pi / lal.DAYSID_SI
_PAIRS = np.triu_indices(3)


def sidereal_angle(gps: np.ndarray) -> np.ndarray:
    """Greenwich mean sidereal time in radians, for times within hours of each other."""
    first = float(np.ravel(gps)[0])
    return lal.GreenwichMeanSiderealTime(first) + _SIDEREAL_RATE * (gps - first)


@dataclass(frozen=True)
class Direction:
    """Directions to sources, as polar coordinates in some frame."""

    cos_zenith: np.ndarray
    azimuth: np.ndarray

    def vectors(self) -> tuple[np.ndarray, np.ndarray]:
        """The unit vector to the source, and `e_azimuth - i e_zenith` across it."""
        up, out = self.cos_zenith, np.sqrt(1 - self.cos_zenith**2)
        cos, sin = np.cos(self.azimuth), np.sin(self.azimuth)
        towards = np.stack([out * cos, out * sin, up])
        return towards, np.stack([-sin - 1j * (up * cos), cos - 1j * (up * sin), 1j * out])


class Network:
    """One to three detectors, in the frame where their arrival times are simplest.

    The polar axis runs from the first detector to the second, and azimuth is zero towards the
    third. So zenith alone sets the first delay, and `+-azimuth` are the two mirror images
    that timing cannot tell apart.
    """

    def __init__(self, names: Sequence[str]) -> None:
        if unknown := [name for name in names if name not in lal.cached_detector_by_prefix]:
            raise InputError(f"unknown detector {unknown[0]!r}: use a prefix such as H1, L1 or V1")
        if not 1 <= len(names) <= 3:
            raise InputError(f"one to three detectors can be analysed, not {len(names)}")
        sites = [lal.cached_detector_by_prefix[name] for name in names]
        positions = np.array([site.location for site in sites]) / lal.C_SI
        self.axes = _baseline_axes(positions)
        self.positions = positions @ self.axes.T
        tensors = self.axes @ np.array([site.response for site in sites]) @ self.axes.T
        self._tensors = (tensors * (2 - np.eye(3)))[:, _PAIRS[0], _PAIRS[1]]

    @property
    def travel_times(self) -> np.ndarray:
        """The light travel time between each pair of detectors in seconds, as a square matrix."""
        return np.linalg.norm(self.positions[:, None] - self.positions, axis=-1)

    def response(self, direction: Direction) -> tuple[np.ndarray, np.ndarray]:
        """Antenna patterns at `psi = 0` and delays from the geocentre, a row a detector."""
        towards, across = direction.vectors()
        products = across[_PAIRS[0]] * across[_PAIRS[1]]
        patterns = np.tensordot(self._tensors.astype(across.dtype), products, 1)
        return patterns, np.tensordot(-self.positions.astype(towards.dtype), towards, 1)

    def gains(
        self, direction: Direction, psi: np.ndarray, cos_tilt: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The complex factor on the face-on waveform, and the delay, a row a detector."""
        patterns, delays = self.response(direction)
        right, left = mode_amplitudes(cos_tilt, psi)
        return patterns * right + patterns.conj() * left, delays

    def from_equatorial(
        self, ra: np.ndarray, dec: np.ndarray, psi: np.ndarray, gps: np.ndarray
    ) -> tuple[Direction, np.ndarray]:
        """The direction and polarisation angle in the network's frame."""
        return _rotate(self.axes, Direction(np.sin(dec), ra - sidereal_angle(gps)), psi)

    def to_equatorial(self, direction: Direction, psi: np.ndarray, gps: np.ndarray) -> dict[str, np.ndarray]:
        """`ra`, `dec` and `psi`: the inverse of `from_equatorial`."""
        earth, psi = _rotate(self.axes.T, direction, psi)
        ra = (earth.azimuth + sidereal_angle(gps)) % (2 * np.pi)
        return {"ra": ra, "dec": np.arcsin(earth.cos_zenith), "psi": psi % np.pi}


def mode_amplitudes(cos_tilt: np.ndarray, psi: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Right- and left-handed amplitudes `(1 +- cos theta_jn)^2 exp(+-2 i psi) / 4`.

    A detector sees the face-on waveform times `G right + conj(G) left`.
    """
    turn = phasor(2 * psi)
    return (1 + cos_tilt) ** 2 / 4 * turn, (1 - cos_tilt) ** 2 / 4 * turn.conj()


def phasor(angle: np.ndarray) -> np.ndarray:
    """`exp(i angle)`, ten times faster than `np.exp` in single precision."""
    result = np.empty(angle.shape, np.result_type(angle, 1j))
    result.real, result.imag = np.cos(angle), np.sin(angle)
    return result


def _baseline_axes(positions: np.ndarray) -> np.ndarray:
    """A right-handed frame, one axis a row, with z on the first baseline and x in their plane."""
    baselines = positions[1:] - positions[0]
    if np.linalg.matrix_rank(np.vstack([baselines, np.zeros(3)]), tol=1e-4) < len(baselines):
        raise InputError("detectors that share a site cannot be analysed together")
    q, r = np.linalg.qr(np.vstack([baselines, np.eye(3)]).T)
    z, x = (q * np.where(np.diag(r) < 0, -1, 1)).T[:2]
    return np.array([x, np.cross(z, x), z])


def _rotate(rotation: np.ndarray, direction: Direction, psi: np.ndarray) -> tuple[Direction, np.ndarray]:
    towards, across = (np.tensordot(rotation, vector, 1) for vector in direction.vectors())
    rotated = Direction(np.clip(towards[2], -1, 1), np.arctan2(towards[1], towards[0]))
    return rotated, psi + np.angle(np.sum(across * rotated.vectors()[1].conj(), axis=0))
