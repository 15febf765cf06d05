"""An event as a problem for FLEX: what is sampled, what is marginalised, and the way back."""

from dataclasses import replace

import numpy as np
from bilby.core.prior import PowerLaw, Uniform

from gravibert.events.priors.defaults import Priors, constraints, is_isotropic
from gravibert.flex.problem import Extras, Problem
from gravibert.likelihood.aligned import Likelihood, Segment, log_likelihood_ratio
from gravibert.likelihood.distance import DistancePhase
from gravibert.likelihood.marginal import MarginalLikelihood
from gravibert.physics.detectors import EARTH_RADIUS_SECONDS, Direction
from gravibert.physics.templates import INTRINSIC, Parameters, derived

SOURCE_PARAMETERS = (
    *INTRINSIC,
    "luminosity_distance",
    "ra",
    "dec",
    "theta_jn",
    "psi",
    "phase",
    "geocent_time",
)
"""The parameters of an aligned-spin merger, under bilby's names."""


def parametrise(
    segment: Segment, priors: Priors, approximant: str, marginalise: str, rng: np.random.Generator
) -> "Parametrisation":
    """The likelihood and the prior in the fewest coordinates that the prior allows.

    Angles are integrated out if the orientation is isotropic and the sky position is either isotropic or
    known. Otherwise they are sampled.

    Args:
        segment: The strain and its noise.
        priors: A prior for every one of `SOURCE_PARAMETERS`, and any constraints.
        approximant: The waveform model.
        marginalise: `all` integrates the angles and the time out if it can. `distance_phase` never does.
        rng: Draws the angles of that integral, and the parameters that `complete` adds.
    """
    plain_sky = is_isotropic(priors, "ra", "dec") or _sky_is_known(priors)
    integrable = marginalise == "all" and plain_sky and is_isotropic(priors, "theta_jn", "psi")
    return (IntrinsicParametrisation if integrable else ExtrinsicParametrisation)(
        segment, priors, approximant, rng
    )


def _sky_is_known(priors: Priors) -> bool:
    return priors["ra"].is_fixed and priors["dec"].is_fixed


class Parametrisation:
    """A choice of the coordinates that FLEX samples. Distance and phase are always marginalised.

    `parametrise` makes one, and describes the arguments.

    Attributes:
        likelihood: The likelihood of all `SOURCE_PARAMETERS`.
        distance_phase: Its integral over distance and phase.
    """

    def __init__(self, segment: Segment, priors: Priors, approximant: str, rng: np.random.Generator) -> None:
        self.priors, self.rng = priors, rng
        time, distance = priors["geocent_time"], priors["luminosity_distance"]
        lightest = priors["chirp_mass"].minimum
        self.likelihood = Likelihood(segment, approximant, lightest, (time.minimum, time.maximum))
        self.distance_phase = DistancePhase(distance.cdf, distance.minimum, distance.maximum)
        self._coordinates = self._coordinate_priors()
        self._sampled = [name for name, prior in self._coordinates.items() if not prior.is_fixed]

    @property
    def problem(self) -> Problem:
        """The likelihood, the prior and its constraints, as FLEX takes them."""
        periods = {"psi": np.pi / 2, "azimuth": 2 * np.pi, "ra": 2 * np.pi}
        return Problem(
            self._sampled, self._log_likelihood, self._transform, periods, self._allowed, self._focus()
        )

    def complete(self, rows: Parameters) -> dict[str, np.ndarray]:
        """FLEX's posterior rows under bilby's names, with a distance and a phase drawn for each."""
        distance, angle = self.distance_phase.draw(rows["dh"], rows["hh"], self.rng)
        phase = angle / self.likelihood.templates.phase_multiple
        columns = self._named(np.column_stack([rows[name] for name in self._sampled])) | dict(rows)
        columns |= {"luminosity_distance": distance, "phase": phase}
        amplitude = self.likelihood.amplitude(columns)
        log_likelihood = log_likelihood_ratio(amplitude, rows["dh"], rows["hh"])
        columns |= self._unfolded(columns["psi"], phase)
        return {
            **{name: columns[name] for name in SOURCE_PARAMETERS},
            **derived(columns),
            "network_optimal_snr": np.abs(amplitude) * np.sqrt(rows["hh"]),
            "log_likelihood": log_likelihood,
        }

    def _unfolded(self, psi: np.ndarray, phase: np.ndarray) -> dict[str, np.ndarray]:
        """Spread the samples over the copies of `psi` and phase that give the same waveform.

        Half a turn of phase changes nothing, and neither does a quarter turn of both.
        """
        quarters = self.rng.integers(4, size=len(psi))
        if is_isotropic(self.priors, "psi"):
            start = self.priors["psi"].minimum
            psi = start + (psi + quarters * np.pi / 2 - start) % np.pi
        else:
            quarters *= 2
        return {"psi": psi, "phase": (phase + quarters * np.pi / 2) % (2 * np.pi)}

    def _coordinate_priors(self) -> Priors:
        return {name: self.priors[name] for name in INTRINSIC}

    def _log_likelihood(self, values: np.ndarray) -> tuple[np.ndarray, Extras]:
        raise NotImplementedError

    def _focus(self) -> np.ndarray | None:
        return None

    def _transform(self, unit: np.ndarray) -> np.ndarray:
        return np.column_stack(
            [self._coordinates[name].rescale(u) for name, u in zip(self._sampled, unit.T, strict=True)]
        )

    def _allowed(self, values: np.ndarray) -> np.ndarray:
        allowed = np.ones(len(values), bool)
        for name, constraint in constraints(self.priors).items():
            allowed &= constraint.prob(derived(self._named(values))[name]) > 0
        return allowed

    def _named(self, values: np.ndarray) -> dict[str, np.ndarray]:
        fixed = {
            name: np.full(len(values), prior.peak)
            for name, prior in self._coordinates.items()
            if prior.is_fixed
        }
        return fixed | dict(zip(self._sampled, values.T, strict=True))


class IntrinsicParametrisation(Parametrisation):
    """FLEX samples the masses and spins alone. Every other parameter is integrated out."""

    def __init__(self, segment: Segment, priors: Priors, approximant: str, rng: np.random.Generator) -> None:
        super().__init__(segment, priors, approximant, rng)
        self._known = {name: priors[name].peak for name in ("ra", "dec") if _sky_is_known(priors)}
        sky = None
        if self._known:
            place = self._known | {"psi": 0.0, "geocent_time": priors["geocent_time"].rescale(0.5)}
            sky, _ = self.likelihood.orientation({name: np.array([value]) for name, value in place.items()})
        self._marginal = MarginalLikelihood(self.likelihood, self.distance_phase, rng, sky)

    @property
    def problem(self) -> Problem:
        """The problem, with a way to lower the noise of the integral over the angles."""
        return replace(super().problem, sharpen=self._marginal.sharpen)

    def _log_likelihood(self, values: np.ndarray) -> tuple[np.ndarray, Extras]:
        log_likelihood, drawn = self._marginal(self._named(values))
        return log_likelihood, drawn | {
            name: np.full(len(values), value) for name, value in self._known.items()
        }

    def _focus(self) -> np.ndarray | None:
        """A peak's width in chirp mass grows as its 8/3 power, so light binaries need a denser search."""
        prior = self.priors["chirp_mass"]
        if prior.is_fixed:
            return None
        unit = self.rng.random((500, len(self._sampled)))
        unit[:, 0] = prior.cdf(PowerLaw(-8 / 3, prior.minimum, prior.maximum).rescale(unit[:, 0]))
        return unit


class ExtrinsicParametrisation(Parametrisation):
    """FLEX samples its authors' nine parameters: the masses, spins, inclination, polarisation, sky and time.

    The time is that of arrival at the first detector, in seconds into the segment. An isotropic sky is
    sampled as zenith and azimuth about the first baseline, and any other as `ra` and `dec`.
    """

    def _coordinate_priors(self) -> Priors:
        sky = {name: self.priors[name] for name in ("ra", "dec")}
        if is_isotropic(self.priors, *sky):
            sky = {"cos_zenith": Uniform(-1, 1), "azimuth": Uniform(0, 2 * np.pi)}
        low, high = self.likelihood.window
        arrival = Uniform(low - EARTH_RADIUS_SECONDS, high + EARTH_RADIUS_SECONDS)
        psi = Uniform(0, np.pi / 2) if is_isotropic(self.priors, "psi") else self.priors["psi"]
        return {name: self.priors[name] for name in (*INTRINSIC, "theta_jn")} | {
            "psi": psi,
            **sky,
            "arrival": arrival,
        }

    def _log_likelihood(self, values: np.ndarray) -> tuple[np.ndarray, Extras]:
        parameters = self._named(values)
        direction, time = self._geocentric(parameters)
        place = {"geocent_time": self.likelihood.segment.start_time + time}
        if "ra" not in parameters:
            sky = self.likelihood.network.to_equatorial(direction, parameters["psi"], place["geocent_time"])
            place |= {"ra": sky["ra"], "dec": sky["dec"]}
        dh, hh = self.likelihood.overlaps(parameters | place)
        return self.distance_phase(dh, hh), place | {"dh": dh, "hh": hh}

    def _allowed(self, values: np.ndarray) -> np.ndarray:
        """Cutting the wider range of arrival times back leaves `geocent_time` uniform in its window."""
        low, high = self.likelihood.window
        time = self._geocentric(self._named(values))[1]
        return super()._allowed(values) & (low <= time) & (time <= high)

    def _geocentric(self, parameters: Parameters) -> tuple[Direction, np.ndarray]:
        network, arrival = self.likelihood.network, parameters["arrival"]
        if "ra" in parameters:
            gps = self.likelihood.segment.start_time + arrival
            angles = parameters["ra"], parameters["dec"], parameters["psi"]
            direction, _ = network.from_equatorial(*angles, gps)
        else:
            direction = Direction(parameters["cos_zenith"], parameters["azimuth"])
        return direction, arrival + network.positions[0] @ direction.vectors()[0]
