"""The prior of an event: the default, a user's changes to it, and what the analysis needs of it."""

import math
from pathlib import Path

from bilby.core.prior import Constraint, Cosine, PowerLaw, Prior, Sine, Uniform
from bilby.gw.prior import UniformInComponentsChirpMass, UniformInComponentsMassRatio

from gravibert.errors import InputError, require, suggest
from gravibert.events.angles import ANGLES, check_angle
from gravibert.events.priors.file import Priors, read_prior_file
from gravibert.events.priors.names import NAMES, covers_its_angle, to_sampled
from gravibert.events.priors.tables import require_within
from gravibert.physics.parameters import BOUNDS, Bounds

_CONSTRAINABLE = ("mass_1", "mass_2", "total_mass", "chi_eff")
_RANGES = {
    "chirp_mass": (4, 500),
    "mass_ratio": (0.02, 1),
    "chi_1": (-1, 1),
    "chi_2": (-1, 1),
    "luminosity_distance": (0, 1e6),
}
_OTHER_UNITS = "deg", "degree", "degrees", "hourangle", "pc", "kpc", "Gpc"
_TAIL = 1e-3
"""An angle's prior that has no bounds may leave this share of itself beyond each end of the range."""


def default_priors(gps: float, bounds: Bounds = BOUNDS) -> Priors:
    """The prior of an event that has no prior file, and the prior that a posterior network is trained under.

    It is uniform in the component masses, in each aligned spin, in Euclidean volume (`p(d) ~ d^2`) and in
    time, and isotropic in direction and orientation.

    Args:
        gps: The time from which the bounds on `geocent_time` are counted.
        bounds: The range of each parameter but the angles. A trained network has its own in `domain.bounds`.
    """
    first, last = bounds["geocent_time"]
    priors = [
        UniformInComponentsChirpMass(*bounds["chirp_mass"], name="chirp_mass"),
        UniformInComponentsMassRatio(*bounds["mass_ratio"], name="mass_ratio"),
        Uniform(*bounds["chi_1"], name="chi_1"),
        Uniform(*bounds["chi_2"], name="chi_2"),
        PowerLaw(2, *bounds["luminosity_distance"], name="luminosity_distance", unit="Mpc"),
        Uniform(0, 2 * math.pi, name="ra", boundary="periodic"),
        Cosine(name="dec"),
        Sine(name="theta_jn"),
        Uniform(0, math.pi, name="psi", boundary="periodic"),
        Uniform(0, 2 * math.pi, name="phase", boundary="periodic"),
        Uniform(gps + first, gps + last, name="geocent_time", unit="s"),
    ]
    return {prior.name: prior for prior in priors}


def event_priors(gps: float, path: Path | None = None) -> Priors:
    """The default prior, with whatever the file gives in its place."""
    return default_priors(gps) | stated_priors(gps, path)


def stated_priors(gps: float, path: Path | None) -> Priors:
    """What a prior file says, converted to the parameters that are sampled. Without a file, it is empty.

    Args:
        gps: A prior on `geocent_time` must lie within 0.5 s of this.
        path: A prior file of bilby's.
    """
    if path is None:
        return {}
    given, defaults = read_prior_file(path), default_priors(gps)
    try:
        for name, prior in given.items():
            _check_units(name, prior)
        stated = to_sampled(given)
        for name, prior in stated.items():
            _check_role(name, prior, defaults)
        _check_ranges(defaults | stated, gps)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return stated


def at_default(priors: Priors, gps: float, bounds: Bounds = BOUNDS) -> set[str]:
    """The parameters whose prior is that of `default_priors(gps, bounds)`, with 3 ms of slack in time."""
    default, time = default_priors(gps, bounds), priors["geocent_time"]
    usual = default["geocent_time"]
    same_window = max(abs(time.minimum - usual.minimum), abs(time.maximum - usual.maximum)) < 0.003
    same = {
        name for name, prior in priors.items() if prior is not time and repr(prior) == repr(default.get(name))
    }
    return same | {"geocent_time"} if same_window else same


def is_default(priors: Priors, gps: float, bounds: Bounds = BOUNDS) -> bool:
    """Whether every prior is that of `default_priors(gps, bounds)`, and there is no constraint."""
    return at_default(priors, gps, bounds) == set(priors)


def is_isotropic(priors: Priors, *names: str) -> bool:
    """Whether these angles have their whole, uninformed priors."""
    return all(covers_its_angle(name, priors[name]) for name in names)


def constraints(priors: Priors) -> Priors:
    """The entries that only cut the prior, such as a range of `mass_1`, and are not sampled."""
    return {name: prior for name, prior in priors.items() if isinstance(prior, Constraint)}


def _check_units(name: str, prior: Prior) -> None:
    """To bilby a unit is only a label, so it would take degrees for radians without a word."""
    require(
        str(prior.unit) not in _OTHER_UNITS,
        f"{name} is given in {prior.unit}, but angles are in radians and distances in Mpc",
    )
    if name in ANGLES and not isinstance(prior, Constraint):
        low = prior.minimum if math.isfinite(prior.minimum) else prior.rescale(_TAIL)
        high = prior.maximum if math.isfinite(prior.maximum) else prior.rescale(1 - _TAIL)
        check_angle(name, low, high)


def _check_role(name: str, prior: Prior, sampled: Priors) -> None:
    if name in _CONSTRAINABLE:
        require(
            isinstance(prior, Constraint),
            f"{name} can only be a Constraint: a prior on it would tie the spins to the masses",
        )
        return
    require(
        name in sampled or name in NAMES,
        f"{name} is not a parameter of an aligned-spin binary{suggest(name, [*sampled, *NAMES])}",
    )
    require(not isinstance(prior, Constraint), f"{name} needs a prior over that range, not a Constraint")


def _check_ranges(priors: Priors, gps: float) -> None:
    for name, (low, high) in _RANGES.items():
        require_within(name, priors[name], low, high)
    require(priors["luminosity_distance"].maximum > 0, "luminosity_distance must be positive")
    require(is_isotropic(priors, "phase"), "phase is marginalised, so it must be Uniform from 0 to 2 pi")
    time = priors["geocent_time"]
    require(
        type(time) is Uniform and gps - 0.5 <= time.minimum < time.maximum <= gps + 0.5,
        f"geocent_time must be Uniform, within 0.5 s of gps={gps};"
        f" leave it out for gps +- {BOUNDS['geocent_time'][1]} s",
    )
