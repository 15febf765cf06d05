"""Adapts a bilby prior dict to the batches of points that FLEX works on.

`PriorDict.rescale` is correct only for one point at a time, and FLEX transforms millions. Each prior is
therefore called directly. A function is given whole batches only after a test has shown that it gives the
same values for a batch as for single points.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from bilby.core.prior import ConditionalPriorDict, JointPrior, MultivariateGaussianDist, PriorDict

from gravibert.errors import require
from gravibert.flex.problem import same_values

#: One number or one array for each parameter, by its name.
Columns = dict[str, Any]

# The number of points on which a function is tested before it is given batches.
_PROBES = 200
# A unit coordinate is kept this far from 0 and 1, where a Gaussian's quantile is infinite.
_EDGE = 1e-15


class BatchedPriors:
    """A bilby prior dict, as functions of arrays with shape `(points, sampled parameters)`.

    Args:
        priors: bilby's priors, including any constraints.
        sampled: The names of the parameters that are sampled, in the order of the columns.
        fixed: The values of the parameters that bilby takes to be fixed.

    Attributes:
        derived: The parameters that a `ConditionalDeltaFunction` computes from others.
        fixed: The values of the fixed parameters, without the derived ones.
        custom: Whether the dict's class has a `rescale` of its own, which then defines the prior.

    Raises:
        InputError: If the priors do not define a fixed transform from the unit cube.
    """

    def __init__(self, priors: PriorDict, sampled: Sequence[str], fixed: Mapping[str, float]) -> None:
        self.priors, self.sampled = priors, list(sampled)
        self._order = [name for name in _resolved(priors) if name in sampled or name in fixed]
        unresolved = ", ".join(name for name in sampled if name not in self._order)
        require(not unresolved, f"the prior of {unresolved} depends on a missing parameter, or on itself")
        self.derived = [name for name in self._order if name in fixed and _conditions(priors[name])]
        self.fixed = {name: value for name, value in fixed.items() if name not in self.derived}
        self.custom = type(priors).rescale not in (PriorDict.rescale, ConditionalPriorDict.rescale)
        self._joints = _joint_groups(priors, sampled)
        self._joint_names = [name for names in self._joints for name in names]
        self._steps: dict[str, Callable[[Columns], np.ndarray]] = {}
        unit = np.random.default_rng(0).random((_PROBES, len(sampled)))
        probe = self.transform(unit)
        require(
            np.array_equal(probe, self.transform(unit), equal_nan=True),
            "a prior's rescale draws random numbers, as a HealPix map's does; FLEX needs a fixed transform",
        )
        self._constraints = _batched(self._meets_constraints, self._columns(probe))

    @property
    def constrained(self) -> bool:
        """Whether `allowed` may reject points, because there are constraints or joint priors."""
        return bool(self.priors.constraint_keys or self._joints)

    @property
    def periods(self) -> dict[str, float]:
        """The period of each periodic parameter, except those whose range depends on other parameters."""
        priors = {name: self.priors[name] for name in self.sampled if not _conditions(self.priors[name])}
        return {
            name: prior.width
            for name, prior in priors.items()
            if prior.boundary == "periodic" and np.isfinite(prior.width)
        }

    def transform(self, unit: np.ndarray) -> np.ndarray:
        """Map points of the unit cube to parameter values that follow the prior without its constraints."""
        if self.custom:
            return np.reshape([np.hstack(self.priors.rescale(self.sampled, row)) for row in unit], unit.shape)
        columns = self._columns(unit) | {name: np.ones(len(unit)) for name in self.derived}
        for names in self._joints:
            joint = _rescale_joint(self.priors[names[0]].dist, np.column_stack([columns[n] for n in names]))
            columns |= zip(names, joint.T, strict=True)
        for name in self._order:
            if name not in self.fixed and name not in self._joint_names:
                if name not in self._steps:
                    self._steps[name] = _batched(partial(self._rescale, name), columns)
                columns[name] = self._steps[name](columns)
        return np.column_stack([columns[name] for name in self.sampled])

    def allowed(self, values: np.ndarray) -> np.ndarray:
        """Whether each point meets the constraints, and lies within the bounds of any joint prior.

        Those bounds must be tested here because a joint prior's `rescale` ignores them.
        """
        columns = self._columns(values)
        allowed = self._constraints(columns) > 0
        for name in self._joint_names:
            allowed &= self.priors[name].is_in_prior_range(columns[name])
        return allowed

    def with_derived(self, values: np.ndarray) -> np.ndarray:
        """The same rows of values, with a further column for each `derived` parameter."""
        if not self.derived:
            return values
        rows = map(self._completed, _rows(self._columns(values)))
        return np.array([[row[name] for name in self.sampled + self.derived] for row in rows], float)

    def log_density(self, values: np.ndarray) -> np.ndarray:
        """The prior's log-density at allowed points, without the normalisation for the constraints."""
        return np.array(
            [
                sum(self.priors[name].ln_prob(row[name], **self._given(name, row)) for name in self.sampled)
                for row in map(self._completed, _rows(self._columns(values)))
            ],
            float,
        ).reshape(len(values))

    def reset(self) -> None:
        """Draw one point, so that conditional priors do not keep the last batch in their attributes."""
        self.priors.sample_subset(self._order)

    def _columns(self, values: np.ndarray) -> Columns:
        fixed = {name: np.full(len(values), value) for name, value in self.fixed.items()}
        return dict(zip(self.sampled, values.T, strict=True)) | fixed

    def _given(self, name: str, columns: Columns) -> Columns:
        return {other: columns[other] for other in _conditions(self.priors[name])}

    def _rescale(self, name: str, columns: Columns) -> Any:
        return self.priors[name].rescale(columns[name], **self._given(name, columns))

    def _completed(self, columns: Columns) -> Columns:
        for name in self.derived:
            columns = columns | {name: self._rescale(name, columns | {name: 1.0})}
        return columns

    def _meets_constraints(self, columns: Columns) -> Any:
        """Evaluate the constraints, if any. Otherwise the conversion function may lack its inputs."""
        return not self.priors.constraint_keys or self.priors.evaluate_constraints(
            self._completed(dict(columns))
        )


def _conditions(prior: Any) -> Sequence[str]:
    return getattr(prior, "required_variables", ())


def _resolved(priors: PriorDict) -> list[str]:
    """The names, each after those that it depends on."""
    if isinstance(priors, ConditionalPriorDict):
        # The dict is made anew, because its own list of keys is not kept up to date by `update` and `pop`.
        return ConditionalPriorDict(dict(priors)).sorted_keys
    conditional = ", ".join(name for name in priors if _conditions(priors[name]))
    require(
        not conditional,
        f"the prior of {conditional} is conditional, which a PriorDict ignores; use a ConditionalPriorDict",
    )
    return list(priors)


def _joint_groups(priors: PriorDict, sampled: Sequence[str]) -> list[list[str]]:
    """The parameters of each joint distribution, in its own order."""
    keys = {priors[key].name: key for key in sampled if isinstance(priors[key], JointPrior)}
    groups = dict.fromkeys(tuple(priors[key].dist.names) for key in keys.values())
    for names in groups:
        require(
            set(names) <= set(keys), f"the joint prior of {', '.join(names)} must be used for all of them"
        )
    return [[keys[name] for name in names] for names in groups]


def _rescale_joint(distribution: Any, unit: np.ndarray) -> np.ndarray:
    """Map points of the unit cube to a joint distribution, without drawing random numbers.

    bilby would pick the mode of a Gaussian mixture at random. Here each mode is given its share of the range
    of the first coordinate.
    """
    if not isinstance(distribution, MultivariateGaussianDist):
        return np.reshape(distribution.rescale(unit), unit.shape)
    edges, values = np.append(0, distribution.cumweights), np.empty_like(unit)
    modes = np.searchsorted(edges[1:-1], unit[:, 0], side="right")
    for mode in np.unique(modes):
        part = unit[modes == mode]
        part[:, 0] = np.clip((part[:, 0] - edges[mode]) / np.diff(edges)[mode], _EDGE, 1 - _EDGE)
        values[modes == mode] = distribution.rescale(part, mode=mode)
    return values


def _rows(columns: Columns) -> list[Columns]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _batched(function: Callable[[Columns], Any], probe: Columns) -> Callable[[Columns], np.ndarray]:
    """Turn a function of one point into a function of batches.

    It is called on the whole batch if that gives the same values on the `probe`, and otherwise point by
    point.
    """

    def one_by_one(columns: Columns) -> np.ndarray:
        return np.array([np.squeeze(function(row)) for row in _rows(columns)], float)

    def at_once(columns: Columns) -> np.ndarray:
        size = len(next(iter(columns.values())))
        return np.broadcast_to(np.asarray(function(columns), float), size)

    expected = one_by_one(probe)
    # Code that was written for single numbers can fail on arrays in any way.
    try:
        return at_once if same_values(at_once(probe), expected) else one_by_one
    except Exception:
        return one_by_one
