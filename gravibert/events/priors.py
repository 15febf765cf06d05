"""The prior of an event: the default, a user's changes to it, and what the analysis needs of it."""

import math
from pathlib import Path

from bilby.core.prior import Constraint, Cosine, PowerLaw, Prior, Sine, Uniform
from bilby.gw.prior import UniformInComponentsChirpMass, UniformInComponentsMassRatio

from gravibert.errors import require, suggest
from gravibert.events.prior_file import read_prior_file
from gravibert.parameters import BOUNDS

Priors = dict[str, Prior]

TIME_WINDOW = BOUNDS["geocent_time"][1]
"""By default the merger lies within this many seconds of `gps`."""

_CONSTRAINABLE = ("mass_1", "mass_2", "total_mass", "chi_eff")
_RANGES = {
    "chirp_mass": (4, 500),
    "mass_ratio": (0.02, 1),
    "chi_1": (-1, 1),
    "chi_2": (-1, 1),
    "luminosity_distance": (0, 1e6),
}
_ISOTROPIC = {
    "ra": (Uniform, 2 * math.pi),
    "dec": (Cosine, math.pi),
    "theta_jn": (Sine, math.pi),
    "psi": (Uniform, math.pi),
    "phase": (Uniform, 2 * math.pi),
}


def default_priors(gps: float) -> Priors:
    priors = [
        UniformInComponentsChirpMass(*BOUNDS["chirp_mass"], name="chirp_mass"),
        UniformInComponentsMassRatio(*BOUNDS["mass_ratio"], name="mass_ratio"),
        Uniform(*BOUNDS["chi_1"], name="chi_1"),
        Uniform(*BOUNDS["chi_2"], name="chi_2"),
        PowerLaw(2, *BOUNDS["luminosity_distance"], name="luminosity_distance", unit="Mpc"),
        Uniform(0, 2 * math.pi, name="ra", boundary="periodic"),
        Cosine(name="dec"),
        Sine(name="theta_jn"),
        Uniform(0, math.pi, name="psi", boundary="periodic"),
        Uniform(0, 2 * math.pi, name="phase", boundary="periodic"),
        Uniform(gps - TIME_WINDOW, gps + TIME_WINDOW, name="geocent_time", unit="s"),
    ]
    return {prior.name: prior for prior in priors}


def event_priors(gps: float, path: Path | None = None) -> Priors:
    """The default prior, with whatever the file gives in its place."""
    priors = default_priors(gps)
    if path is None:
        return priors
    given = read_prior_file(path)
    for name, prior in given.items():
        _check_role(name, prior, priors, path)
    priors |= given
    _check_ranges(priors, gps, path)
    return priors


def is_default(priors: Priors, gps: float) -> bool:
    """The time may be off by the rounding of `gps` to a sample."""
    default, time = default_priors(gps), priors["geocent_time"]
    same_window = max(abs(time.minimum + TIME_WINDOW - gps), abs(time.maximum - TIME_WINDOW - gps)) < 0.003
    return same_window and all(
        prior is time or repr(prior) == repr(default.get(name)) for name, prior in priors.items()
    )


def is_isotropic(priors: Priors, *names: str) -> bool:
    """Whether these angles have their whole, uninformed priors."""
    return all(
        type(priors[name]) is _ISOTROPIC[name][0]
        and math.isclose(priors[name].width, _ISOTROPIC[name][1], rel_tol=1e-3)
        for name in names
    )


def constraints(priors: Priors) -> Priors:
    return {name: prior for name, prior in priors.items() if isinstance(prior, Constraint)}


def _check_role(name: str, prior: Prior, sampled: Priors, path: Path) -> None:
    if name in _CONSTRAINABLE:
        require(
            isinstance(prior, Constraint),
            f"{path}: {name} can only be a Constraint; chirp_mass, mass_ratio, chi_1 and chi_2 are sampled"
            " (UniformInComponentsChirpMass and UniformInComponentsMassRatio are uniform in the two masses)",
        )
        return
    require(
        name in sampled,
        f"{path}: {name} is not a parameter of an aligned-spin binary{suggest(name, sampled)}",
    )
    require(
        not isinstance(prior, Constraint), f"{path}: {name} is sampled, so it needs a prior, not a Constraint"
    )


def _check_ranges(priors: Priors, gps: float, path: Path) -> None:
    for name, (low, high) in _RANGES.items():
        prior = priors[name]
        require(
            low <= prior.minimum <= prior.maximum <= high,
            f"{path}: {name} must stay within {low:g} to {high:g}",
        )
    require(priors["luminosity_distance"].maximum > 0, f"{path}: luminosity_distance must be positive")
    require(
        is_isotropic(priors, "phase"), f"{path}: phase is marginalised, so it must be Uniform from 0 to 2 pi"
    )
    time = priors["geocent_time"]
    require(
        type(time) is Uniform and gps - 0.5 <= time.minimum < time.maximum <= gps + 0.5,
        f"{path}: geocent_time must be Uniform, within 0.5 s of gps={gps};"
        f" leave it out for gps +- {TIME_WINDOW} s",
    )
