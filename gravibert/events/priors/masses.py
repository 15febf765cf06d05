"""A prior in any two of bilby's mass parameters, as one in chirp mass and mass ratio.

Every mass is the chirp mass times a function of the mass ratio. So a power law in a mass is a power law in
chirp mass times a function of the ratio, and the two stay independent but for the mass's own range, which
becomes a constraint. No other shape of prior factorises in this way.
"""

import numpy as np
from bilby.core.prior import Constraint, DeltaFunction, PowerLaw, Prior, Uniform
from bilby.gw import conversion
from bilby.gw.prior import UniformInComponentsChirpMass, UniformInComponentsMassRatio

from gravibert.errors import require
from gravibert.events.priors.file import Priors
from gravibert.events.priors.tables import converted, nodes, require_within, tabulated
from gravibert.physics.templates import derived

MASSES = "chirp_mass", "mass_1", "mass_2", "total_mass"
"""The masses that a prior file may give."""
RATIOS = "mass_ratio", "symmetric_mass_ratio"
"""The ratios that it may give: `q = m2 / m1`, and `q / (1 + q)^2`."""

_HEAVIEST = 1e5
_RATIOS_SEARCHED = 1e-3, 1.0


def convert_masses(given: Priors) -> Priors:
    """The same prior, as priors on `chirp_mass` and `mass_ratio`, with constraints on the other masses.

    The chirp mass is `(m1 m2)^(3/5) / (m1 + m2)^(1/5)`.

    Args:
        given: A file's priors and constraints on `MASSES` and `RATIOS`. At most two of them may be priors.
    """
    cuts = {name: prior for name, prior in given.items() if isinstance(prior, Constraint)}
    masses = {name: given[name] for name in MASSES if name in given and name not in cuts}
    ratios = {name: given[name] for name in RATIOS if name in given and name not in cuts}
    named = ", ".join([*masses, *ratios])
    require(
        len(masses) + len(ratios) <= 2 and len(ratios) <= 1,
        f"{named} cannot all have a prior, since some follow from others; make one a Constraint",
    )
    ratio = next((_as_ratio(name, prior) for name, prior in ratios.items()), None)
    if set(masses) <= {"chirp_mass"}:
        return masses | cuts | ({"mass_ratio": ratio} if ratio else {})
    require(
        len(masses) + len(ratios) == 2,
        f"{named} needs a prior on a second mass or on mass_ratio beside it;"
        " alone it can only be a Constraint",
    )
    for name, prior in masses.items():
        require_within(name, prior, 0, _HEAVIEST)
    if ratio and ratio.is_fixed:
        ((name, mass),) = masses.items()
        chirp_mass = converted(mass, lambda x: x / _factor(name, ratio.peak), "chirp_mass", Uniform)
        return cuts | {"chirp_mass": chirp_mass, "mass_ratio": ratio}
    if not ratio and all(prior.is_fixed for prior in masses.values()):
        with np.errstate(invalid="ignore"):
            known = conversion.generate_mass_parameters({key: float(masses[key].peak) for key in masses})
        return cuts | {
            name: DeltaFunction(float(known[name]), name=name) for name in ("chirp_mass", "mass_ratio")
        }
    return _factorised(masses, ratio, cuts)


def _as_ratio(name: str, prior: Prior) -> Prior:
    if name == "mass_ratio":
        return prior
    require_within(name, prior, _RATIOS_SEARCHED[0], 0.25)
    return converted(prior, conversion.symmetric_mass_ratio_to_mass_ratio, "mass_ratio")


def _factor(name: str, ratio: np.ndarray) -> np.ndarray:
    """This mass over the chirp mass."""
    unit = {"chirp_mass": np.ones_like(ratio), "mass_ratio": ratio}
    return (unit | derived(unit | dict.fromkeys(("chi_1", "chi_2"), np.zeros_like(ratio))))[name]


def _factorised(masses: Priors, ratio: Prior | None, cuts: Priors) -> Priors:
    for name, prior in masses.items():
        kind = "fixed" if prior.is_fixed else type(prior).__name__
        require(
            isinstance(prior, Uniform | PowerLaw),
            f"a {kind} {name} ties the chirp mass to the mass ratio, and only Uniform, LogUniform and"
            " PowerLaw convert exactly; give chirp_mass and mass_ratio instead",
        )
    if ratio:
        require_within("mass_ratio", ratio, 0, 1)
    ranges = masses | cuts | ({"mass_ratio": ratio} if ratio else {})
    chirp_masses, ratios = _enclosing_box(ranges)
    powers = {name: getattr(prior, "alpha", 0) + 1 for name, prior in masses.items()}
    priors: Priors = {
        name: Constraint(prior.minimum, prior.maximum, name=name)
        for name, prior in ranges.items()
        if name in MASSES and name != "chirp_mass"
    }
    if powers == {"mass_1": 1, "mass_2": 1}:
        priors["chirp_mass"] = UniformInComponentsChirpMass(*chirp_masses)
        return priors | {"mass_ratio": UniformInComponentsMassRatio(*ratios)}
    priors["chirp_mass"] = PowerLaw(sum(powers.values()) - 1, *chirp_masses, name="chirp_mass")
    return priors | {"mass_ratio": _ratio_prior(powers, ratio, nodes(*ratios))}


def _ratio_prior(powers: dict[str, float], ratio: Prior | None, points: np.ndarray) -> Prior:
    """With `m = Mc f(q)`, each `m^alpha dm` leaves a factor `f^(alpha + 1)` on the measure in `q`.

    That measure is the ratio's own prior or, for two masses, uniform in the logarithm of their quotient.
    """
    factors = {name: _factor(name, points) for name in powers}
    measure = ratio.cdf(points) if ratio else np.log(np.divide(*factors.values()))
    weight = np.prod([factors[name] ** power for name, power in powers.items()], axis=0)
    shares = np.abs(np.diff(measure)) * (weight[1:] + weight[:-1])
    return tabulated(points, np.concatenate([[0], np.cumsum(shares)]), "mass_ratio")


def _enclosing_box(ranges: Priors) -> tuple[tuple[float, float], tuple[float, float]]:
    """The ranges of chirp mass and of mass ratio that hold every binary within all of these ranges."""
    low, high = _RATIOS_SEARCHED
    for name in set(RATIOS).intersection(ranges):
        ends = np.array([ranges[name].minimum, ranges[name].maximum], float)
        if name == "symmetric_mass_ratio":
            ends = conversion.symmetric_mass_ratio_to_mass_ratio(np.clip(ends, 1e-4, 0.25))
        low, high = max(low, ends[0]), min(high, ends[1])
    points = nodes(low, high)
    factors = {name: _factor(name, points) for name in MASSES if name in ranges}
    lightest = np.max([ranges[name].minimum / factor for name, factor in factors.items()], axis=0)
    heaviest = np.min([ranges[name].maximum / factor for name, factor in factors.items()], axis=0)
    possible = np.flatnonzero(lightest < heaviest)
    require(
        low < high and len(possible),
        f"no binary lies within the ranges of {', '.join(ranges)}; mass_1 is the heavier mass",
    )
    rows = slice(max(possible[0] - 1, 0), possible[-1] + 2)
    chirp_masses = float(lightest[rows].min()), float(heaviest[rows].max())
    return chirp_masses, (float(points[rows][0]), float(points[rows][-1]))
