"""The Gaussian-noise likelihood of a merger, for many parameter sets at once.

`ln L = sum over detectors of Re<d|h> - <h|h> / 2`, relative to noise alone, with
`<a|b> = 4 df sum conj(a) b / PSD`. No window factor is applied, as in bilby.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.interpolate import BSpline, make_interp_spline

from gravibert.findings import Finding
from gravibert.physics.detectors import EARTH_RADIUS_SECONDS, Direction, Network
from gravibert.physics.psd import IGNORED
from gravibert.physics.templates import REFERENCE_DISTANCE, Parameters, Templates

TIME_STEP = 1 / 4096
"""The spacing of the arrival times at which overlaps are tabulated."""

_BATCH = 256
_BLOCK = 32  # times whose phase factors are made at once


@dataclass(frozen=True)
class Segment:
    """The analysed stretch of data inside the analysed band, one row a detector.

    Attributes:
        psd: It is `IGNORED` at a frequency that a detector does not contribute.
        curves: The name of each noise curve that was given for recorded strain, by detector.
        findings: The checks that the strain failed while the segment was cut from it.
        notes: What was left out of the data, and why.
    """

    detectors: tuple[str, ...]
    frequencies: np.ndarray
    strain: np.ndarray
    psd: np.ndarray
    start_time: float
    curves: dict[str, str] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def duration(self) -> float:
        """In seconds."""
        return 1 / float(self.frequencies[1] - self.frequencies[0])

    @property
    def heard(self) -> np.ndarray:
        """Whether each detector contributes each frequency."""
        return self.psd < IGNORED

    @property
    def bands(self) -> np.ndarray:
        """The lowest and the highest frequency that each detector contributes."""
        return np.array([self.frequencies[row][[0, -1]] for row in self.heard])

    @property
    def weights(self) -> np.ndarray:
        """`4 df / PSD`: each frequency's weight in an inner product."""
        return 4 / self.duration / self.psd

    @property
    def whitening(self) -> np.ndarray:
        """The filter that leaves noise with unit variance in its real and imaginary parts."""
        return np.sqrt(self.weights)

    @property
    def bins(self) -> np.ndarray:
        """Where the frequencies lie in a whole spectrum."""
        return np.round(self.frequencies * self.duration).astype(int)

    @property
    def noise_log_likelihood(self) -> float:
        """`-<d|d> / 2`."""
        return -(self.optimal_snr(self.strain) ** 2) / 2

    def optimal_snr(self, signal: np.ndarray) -> float:
        """`sqrt(<h|h>)` over the network."""
        return float(np.linalg.norm(signal * self.whitening))

    def most_sensitive_first(self) -> "Segment":
        """Timing is best measured along the first baseline. The order of the files then changes nothing."""
        return self.of((-self.weights @ self.frequencies ** (-7 / 3)).argsort(kind="stable").tolist())

    def of(self, rows: list[int]) -> "Segment":
        """These detectors' data."""
        detectors = tuple(self.detectors[row] for row in rows)
        return replace(self, detectors=detectors, strain=self.strain[rows], psd=self.psd[rows])


def log_likelihood_ratio(amplitude: np.ndarray, dh: np.ndarray, hh: np.ndarray) -> np.ndarray:
    """`ln L` of a template with these overlaps, once it is multiplied by `amplitude`."""
    return (amplitude * dh).real - np.abs(amplitude) ** 2 * hh / 2


class Projector:
    """Turns source parameters into what each detector of a segment would record."""

    def __init__(self, segment: Segment, approximant: str, lightest: float) -> None:
        self.segment = segment
        self.network = Network(segment.detectors)
        self.templates = Templates(approximant, segment.frequencies, lightest)

    def signal(self, source: dict[str, float]) -> np.ndarray:
        """One source's strain in each detector, in the layout of the segment's."""
        parameters = {name: np.array([value]) for name, value in source.items()}
        gains, delays = self.gains(parameters)
        arrival = parameters["geocent_time"] - self.segment.start_time + delays
        waveform = self.templates.exact(parameters)
        shift = np.exp(-2j * np.pi * self.segment.frequencies * arrival)
        return self.amplitude(parameters) * gains * waveform * shift

    def orientation(self, parameters: Parameters) -> tuple[Direction, np.ndarray]:
        """The direction and polarisation angle in the network's frame."""
        return self.network.from_equatorial(
            *(parameters[name] for name in ("ra", "dec", "psi", "geocent_time"))
        )

    def gains(self, parameters: Parameters) -> tuple[np.ndarray, np.ndarray]:
        return self.network.gains(*self.orientation(parameters), np.cos(parameters["theta_jn"]))

    def amplitude(self, parameters: Parameters) -> np.ndarray:
        """The complex factor that distance and phase put on a template."""
        turn = np.exp(1j * self.templates.phase_multiple * parameters["phase"])
        return REFERENCE_DISTANCE / parameters["luminosity_distance"] * turn


class Likelihood(Projector):
    """The likelihood ratio for mergers that reach the geocentre within `window` (GPS).

    The data are folded once into `filters[detector, time, node]`, so that a template's overlap
    at any arrival time is a short sum over its nodes. `times` count from the segment's start.
    """

    def __init__(
        self, segment: Segment, approximant: str, lightest: float, window: tuple[float, float]
    ) -> None:
        super().__init__(segment, approximant, lightest)
        self.window = (window[0] - segment.start_time, window[1] - segment.start_time)
        margin = EARTH_RADIUS_SECONDS + 4 * TIME_STEP
        self.times = np.arange(self.window[0] - margin, self.window[1] + margin, TIME_STEP)
        basis, data = self.templates.interpolation, segment.strain.conj() * segment.weights
        steps = np.exp(-2j * np.pi * np.outer(TIME_STEP * np.arange(_BLOCK), segment.frequencies))
        blocks = []
        for time in self.times[::_BLOCK]:
            shifted = steps * (data * np.exp(-2j * np.pi * time * segment.frequencies))[:, None]
            real, imaginary = np.stack([shifted.real, shifted.imag]) @ basis
            blocks.append(real + 1j * imaginary)
        self.filters = np.concatenate(blocks, axis=1)[:, : len(self.times)]
        self._norm_weights = segment.weights @ basis

    @cached_property
    def _splines(self) -> list[BSpline]:
        return [make_interp_spline(self.times, rows, k=5) for rows in self.filters]

    def __call__(self, parameters: Parameters) -> np.ndarray:
        """`ln L` with nothing marginalised, for all eleven parameters."""
        return log_likelihood_ratio(self.amplitude(parameters), *self.overlaps(parameters))

    def overlaps(self, parameters: Parameters) -> tuple[np.ndarray, np.ndarray]:
        """Complex `<d|h>` and `<h|h>` at zero phase and the reference distance."""
        gains, delays = self.gains(parameters)
        arrivals = parameters["geocent_time"] - self.segment.start_time + delays
        if arrivals.min() < self.times[0] or arrivals.max() > self.times[-1]:
            raise ValueError("geocent_time lies outside the likelihood's window")
        dh, hh = np.empty(gains.shape, complex), np.empty(gains.shape)
        for start in range(0, gains.shape[1], _BATCH):
            rows = slice(start, start + _BATCH)
            waveforms = self.templates({name: value[rows] for name, value in parameters.items()})
            hh[:, rows] = self.norms(waveforms)
            for detector, spline in enumerate(self._splines):
                filters = spline(arrivals[detector, rows])
                dh[detector, rows] = np.einsum("ij,ij->i", filters, waveforms)
        return np.sum(gains * dh, axis=0), np.sum(np.abs(gains) ** 2 * hh, axis=0)

    def norms(self, waveforms: np.ndarray) -> np.ndarray:
        """`<h|h>` of templates, a row a detector."""
        return self._norm_weights @ (waveforms.real**2 + waveforms.imag**2).T
