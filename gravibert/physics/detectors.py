"""Where the detectors are and how they respond to a wave, for many directions at once.

The two antenna patterns are held as one complex number, `G = F+ - i Fx`. Turning the polarisation angle by
`psi` multiplies it by `exp(2 i psi)`. The patterns hold for waves much longer than the detector's arms, and
for signals so short that the Earth does not turn appreciably while they last. Angles are in radians.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import lal
import numpy as np

from gravibert.errors import InputError

#: The Earth's radius as a light travel time in seconds. No detector receives a wave more than this before or
#: after the Earth's centre does.
EARTH_RADIUS_SECONDS = 0.0213

# The Earth's rate of rotation, in radians a second.
_SIDEREAL_RATE = 2 * np.pi / lal.DAYSID_SI
# The indices of the six independent entries of a symmetric 3 x 3 tensor.
_PAIRS = np.triu_indices(3)


def sidereal_angle(gps: np.ndarray) -> np.ndarray:
    """The Greenwich mean sidereal time at these GPS times, in radians and not reduced to one turn.

    LAL gives the angle at the first time, and the others follow at a constant rate. The times should
    therefore lie within hours of each other.
    """
    first = float(np.ravel(gps)[0])
    return lal.GreenwichMeanSiderealTime(first) + _SIDEREAL_RATE * (gps - first)


@dataclass(frozen=True)
class Direction:
    """Directions to sources, as polar coordinates in the frame of the Earth or of a `Network`.

    Attributes:
        cos_zenith: The cosine of the angle from the frame's z axis.
        azimuth: The angle around that axis, counted from the x axis.
    """

    cos_zenith: np.ndarray
    azimuth: np.ndarray

    def vectors(self) -> tuple[np.ndarray, np.ndarray]:
        """The unit vector towards each source, and the complex vector `e_azimuth - i e_zenith` across it.

        The first axis of each array holds the three Cartesian components.
        """
        up, out = self.cos_zenith, np.sqrt(1 - self.cos_zenith**2)
        cos, sin = np.cos(self.azimuth), np.sin(self.azimuth)
        towards = np.stack([out * cos, out * sin, up])
        return towards, np.stack([-sin - 1j * (up * cos), cos - 1j * (up * sin), 1j * out])


class Network:
    """One to three detectors, in the frame in which their arrival times are simplest.

    The polar axis runs from the first detector to the second, and the azimuth is zero towards the third. The
    zenith angle alone therefore sets the delay between the first two. Opposite azimuths are the two mirror
    images that timing cannot tell apart.

    Args:
        names: LAL's prefixes of the detectors, such as `H1`. No two may share a site.

    Attributes:
        axes: The frame's x, y and z axes as rows, in coordinates that are fixed to the Earth.
        positions: Each detector's position from the geocentre in this frame, in light seconds.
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
        """Each detector's response to waves from directions that are given in the network's frame.

        Returns:
            The complex antenna pattern `G` at `psi = 0`, and the delay `-r . n` in seconds after the wave
                reaches the geocentre, where `r` is the detector's position and `n` points to the source. The
                first axis of both is the detector.
        """
        towards, across = direction.vectors()
        products = across[_PAIRS[0]] * across[_PAIRS[1]]
        patterns = np.tensordot(self._tensors.astype(across.dtype), products, 1)
        return patterns, np.tensordot(-self.positions.astype(towards.dtype), towards, 1)

    def gains(
        self, direction: Direction, psi: np.ndarray, cos_tilt: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """How each detector scales and delays the waveform that a face-on source would give.

        The factor is `F+ (1 + cos^2 theta_jn) / 2 - i Fx cos theta_jn`, which holds for the (2,2) mode of a
        binary that does not precess.

        Args:
            direction: The directions to the sources, in the network's frame.
            psi: The polarisation angles, in that frame.
            cos_tilt: The cosine of each source's inclination `theta_jn`.

        Returns:
            The complex factor, and the delay from the geocentre in seconds. The first axis of both is the
                detector.
        """
        patterns, delays = self.response(direction)
        right, left = mode_amplitudes(cos_tilt, psi)
        return patterns * right + patterns.conj() * left, delays

    def from_equatorial(
        self, ra: np.ndarray, dec: np.ndarray, psi: np.ndarray, gps: np.ndarray
    ) -> tuple[Direction, np.ndarray]:
        """Convert equatorial coordinates to the direction and polarisation angle in the network's frame.

        Args:
            ra: The right ascensions.
            dec: The declinations.
            psi: The polarisation angles, in bilby's convention.
            gps: The GPS times at which the waves reach the geocentre.
        """
        return _rotate(self.axes, Direction(np.sin(dec), ra - sidereal_angle(gps)), psi)

    def to_equatorial(self, direction: Direction, psi: np.ndarray, gps: np.ndarray) -> dict[str, np.ndarray]:
        """The inverse of `from_equatorial`.

        Args:
            direction: The directions to the sources, in the network's frame.
            psi: The polarisation angles, in that frame.
            gps: The GPS times at which the waves reach the geocentre.

        Returns:
            `ra` from 0 to 2 pi, `dec`, and `psi` from 0 to pi.
        """
        earth, psi = _rotate(self.axes.T, direction, psi)
        ra = (earth.azimuth + sidereal_angle(gps)) % (2 * np.pi)
        return {"ra": ra, "dec": np.arcsin(earth.cos_zenith), "psi": psi % np.pi}


def mode_amplitudes(cos_tilt: np.ndarray, psi: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The amplitudes of the right-handed and left-handed circular polarisations of the (2,2) mode.

    They are `(1 +- cos theta_jn)^2 exp(+-2 i psi) / 4`. A detector with the antenna pattern `G` records the
    face-on waveform times `G right + conj(G) left`.

    Args:
        cos_tilt: The cosine of the inclination `theta_jn`.
        psi: The polarisation angle.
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
    """The same directions and polarisation angles, in the frame whose axes are the rows of `rotation`."""
    towards, across = (np.tensordot(rotation, vector, 1) for vector in direction.vectors())
    rotated = Direction(np.clip(towards[2], -1, 1), np.arctan2(towards[1], towards[0]))
    return rotated, psi + np.angle(np.sum(across * rotated.vectors()[1].conj(), axis=0))
