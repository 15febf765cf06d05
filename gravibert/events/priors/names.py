"""From a prior under any of bilby's names to the same prior on the parameters that are sampled here."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from astropy import units
from bilby.core.prior import Constraint, Cosine, Prior, Sine, Uniform
from bilby.gw.cosmology import get_cosmology
from bilby.gw.prior import Cosmological
from scipy.interpolate import CubicSpline

from gravibert.errors import require
from gravibert.events.priors.file import Priors
from gravibert.events.priors.masses import MASSES, RATIOS, convert_masses
from gravibert.events.priors.tables import Function, converted, require_within
from gravibert.physics.sites import SITES


class _Alias(NamedTuple):
    """A parameter from `low` to `high`, of which `target` is a function. `flat` is as for `converted`."""

    target: str
    function: Function
    low: float
    high: float
    flat: type[Prior] | None = None


_LARGEST_REDSHIFT = 50.0
_ALIASES = {
    "cos_theta_jn": _Alias("theta_jn", np.arccos, -1, 1, Sine),
    "cos_iota": _Alias("theta_jn", np.arccos, -1, 1, Sine),
    "sin_dec": _Alias("dec", np.arcsin, -1, 1, Cosine),
    "cos_tilt_1": _Alias("tilt_1", np.arccos, -1, 1, Sine),
    "cos_tilt_2": _Alias("tilt_2", np.arccos, -1, 1, Sine),
}
_SYNONYMS = {"iota": "theta_jn", "spin_1z": "chi_1", "spin_2z": "chi_2"}
_DISTANCES = "redshift", "comoving_distance"

_ISOTROPIC = {
    **dict.fromkeys(("ra", "azimuth", "phase", "delta_phase"), (Uniform, 2 * math.pi)),
    **dict.fromkeys(("theta_jn", "zenith"), (Sine, math.pi)),
    "dec": (Cosine, math.pi),
    "psi": (Uniform, math.pi),
}
_ONLY_ISOTROPIC = {"azimuth": "ra", "zenith": "dec", "delta_phase": "phase"}
"""Angles in another frame. Where one is isotropic, so is ours; any other prior would couple our angles."""

_WITHOUT_EFFECT = "phi_12", "phi_jl", "phi_1", "phi_2", "time_jitter"
_PRECESSION = "a precessing waveform"
_NEEDS = {
    name: physics
    for physics, names in {
        _PRECESSION: "chi_p chi_1_in_plane chi_2_in_plane spin_1x spin_1y spin_2x spin_2y",
        "tides": "lambda_1 lambda_2 lambda_tilde delta_lambda_tilde lambda_symmetric",
        "an eccentric waveform": "eccentricity",
    }.items()
    for name in names.split()
}
_COUPLING = {
    **{f"{name}_source": f"ties the masses to the distance; give {name}, as observed" for name in MASSES},
    **{f"{site}_time": "ties the time to the sky position; give geocent_time" for site in SITES},
    "chi_diff": "ties the spins to the masses; give chi_1 and chi_2",
}
NAMES = *_ALIASES, *_SYNONYMS, *_DISTANCES, *MASSES, *RATIOS, "a_1", "a_2", "tilt_1", "tilt_2"
"""The other names that a prior file may use. A mistyped name is compared with them."""


def covers_its_angle(name: str, prior: Prior) -> bool:
    """Whether this is the angle's whole, uninformed prior."""
    kind, width = _ISOTROPIC[name]
    return type(prior) is kind and math.isclose(prior.width, width, rel_tol=1e-3)


def to_sampled(given: Priors) -> Priors:
    """Convert a file's priors to priors on the parameters that are sampled.

    A parameter that should keep its default is left out of the result. An unknown name passes through.
    """
    priors: Priors = {}
    sources: dict[str, str] = {}
    for source, name, prior in _renamed(given):
        require(name not in sources, f"{sources.get(name)} and {source} both set {name}; give only one")
        sources[name] = source
        if prior is not None:
            priors[name] = prior
    for body in "12":
        _align_spin(priors, body)
    masses = {name: priors.pop(name) for name in (*MASSES, *RATIOS) if name in priors}
    return priors | convert_masses(masses)


def _renamed(given: Priors) -> Iterator[tuple[str, str, Prior | None]]:
    """Each name, the parameter that it sets, and that one's prior, or None where the default is the same."""
    for name, prior in given.items():
        require(name not in _COUPLING, f"{name} cannot be converted exactly: it {_COUPLING.get(name)}")
        require(not name.startswith("recalib_"), f"{name} needs a model of calibration errors; leave it out")
        require(
            not isinstance(prior, Cosmological) or prior.name == name,
            f"the prior of {name} is one of {prior.name}, by its name=",
        )
        if name in _NEEDS:
            is_zero = prior.is_fixed and prior.minimum == prior.maximum == 0
            require(is_zero, _needs(name, _NEEDS[name], "fix it at 0"))
        elif name in _ONLY_ISOTROPIC:
            target = _ONLY_ISOTROPIC[name]
            require(covers_its_angle(name, prior), f"{name} converts only if it is isotropic; give {target}")
            yield name, target, None
        elif name in (*_ALIASES, *_SYNONYMS, *_DISTANCES):
            target, ours = _one_to_one(name, prior)
            yield name, target, None if target in _ISOTROPIC and covers_its_angle(target, ours) else ours
        elif name not in _WITHOUT_EFFECT:
            yield name, name, prior


def _needs(name: str, physics: str, remedy: str) -> str:
    return f"{name} needs {physics}, but the analysis is of aligned-spin black holes; {remedy}"


def _one_to_one(name: str, prior: Prior) -> tuple[str, Prior]:
    require(not isinstance(prior, Constraint), f"{name} needs a prior over that range, not a Constraint")
    if name in _SYNONYMS:
        return _SYNONYMS[name], _relabelled(prior, _SYNONYMS[name])
    alias = _ALIASES.get(name) or _distance_alias(name)
    require_within(name, prior, alias.low, alias.high)
    if isinstance(prior, Cosmological):
        return alias.target, prior.get_corresponding_prior(alias.target)
    return alias.target, converted(prior, alias.function, alias.target, alias.flat)


def _relabelled(prior: Prior, name: str) -> Prior:
    prior.name, prior.latex_label = name, None
    return prior


def _distance_alias(name: str) -> _Alias:
    """In bilby's default cosmology, by a spline, since astropy integrates anew for each redshift."""
    redshifts = np.expm1(np.linspace(0, np.log1p(_LARGEST_REDSHIFT), 500))
    comoving = get_cosmology().comoving_distance(redshifts).to_value(units.Mpc)
    points = redshifts if name == "redshift" else comoving
    return _Alias("luminosity_distance", CubicSpline(points, comoving * (1 + redshifts)), 0, points[-1])


def _align_spin(priors: Priors, body: str) -> None:
    """Replace this body's magnitude and tilt by the component of its spin along the orbit's."""
    chi, size_name, tilt_name = f"chi_{body}", f"a_{body}", f"tilt_{body}"
    size, tilt = priors.pop(size_name, None), priors.pop(tilt_name, None)
    for name, prior in (size_name, size), (tilt_name, tilt):
        require(not isinstance(prior, Constraint), f"{name} cannot be a Constraint; narrow {chi}")
    spinning = size is None or size.minimum != 0 or size.maximum != 0
    along_the_axis = tilt is not None and tilt.is_fixed and abs(math.sin(tilt.peak)) < 2e-3
    remedy = f"give {chi} alone, or {size_name} with {tilt_name} = 0"
    require(tilt is None or along_the_axis or not spinning, _needs(tilt_name, _PRECESSION, remedy))
    if size is None:
        require(tilt is None or chi in priors, f"{tilt_name} needs {size_name} beside it")
        return
    require(chi not in priors, _needs(f"{size_name} beside {chi}", _PRECESSION, remedy))
    require(along_the_axis or not spinning, f"{size_name} does not say which way the spin points; {remedy}")
    require_within(size_name, size, -1, 1)
    opposed = spinning and tilt is not None and tilt.peak > math.pi / 2
    priors[chi] = converted(size, np.negative, chi, Uniform) if opposed else _relabelled(size, chi)
