"""A bilby prior dict as functions of batches.

`PriorDict.rescale` is right only for one point at a time, and FLEX transforms millions. So each prior is
asked directly, and a batch is given only to code that has been seen to treat it as it treats single points.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from bilby.core.prior import ConditionalPriorDict, JointPrior, MultivariateGaussianDist, PriorDict

from gravibert.errors import require
from gravibert.flex.problem import same_values

Columns = dict[str, Any]
"""By name, one number or one array for each parameter."""

_PROBES = 200
_EDGE = 1e-15


class BatchedPriors:
    """Rows of values hold the `sampled` parameters, in that order.

    Attributes:
        derived: The parameters that a `ConditionalDeltaFunction` computes from others.
        custom: Whether the dict's class has a `rescale` of its own, which then defines the prior.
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
        return bool(self.priors.constraint_keys or self._joints)

    @property
    def periods(self) -> dict[str, float]:
        """A range that depends on other parameters is not used as a period."""
        priors = {name: self.priors[name] for name in self.sampled if not _conditions(self.priors[name])}
        return {
            name: prior.width
            for name, prior in priors.items()
            if prior.boundary == "periodic" and np.isfinite(prior.width)
        }

    def transform(self, unit: np.ndarray) -> np.ndarray:
        """From the unit cube to the prior, before its constraints."""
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
        """Where the constraints are met, and the bounds of joint priors, which their `rescale` ignores."""
        columns = self._columns(values)
        allowed = self._constraints(columns) > 0
        for name in self._joint_names:
            allowed &= self.priors[name].is_in_prior_range(columns[name])
        return allowed

    def with_derived(self, values: np.ndarray) -> np.ndarray:
        """The same rows, followed by the `derived` parameters."""
        if not self.derived:
            return values
        rows = map(self._completed, _rows(self._columns(values)))
        return np.array([[row[name] for name in self.sampled + self.derived] for row in rows], float)

    def log_density(self, values: np.ndarray) -> np.ndarray:
        """At allowed points, without the normalisation for the constraints."""
        return np.array(
            [
                sum(self.priors[name].ln_prob(row[name], **self._given(name, row)) for name in self.sampled)
                for row in map(self._completed, _rows(self._columns(values)))
            ],
            float,
        ).reshape(len(values))

    def reset(self) -> None:
        """Conditional priors keep the last batch in their attributes; leave them with a single point."""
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
        """Without constraints the conversion function is not called, as it may lack its inputs."""
        return not self.priors.constraint_keys or self.priors.evaluate_constraints(
            self._completed(dict(columns))
        )


def _conditions(prior: Any) -> Sequence[str]:
    return getattr(prior, "required_variables", ())


def _resolved(priors: PriorDict) -> list[str]:
    """The names, each after those that it depends on."""
    if isinstance(priors, ConditionalPriorDict):
        return ConditionalPriorDict(dict(priors)).sorted_keys  # its own list misses `update` and `pop`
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
    """bilby picks a mixture's mode at random. Here each mode has its share of the first coordinate."""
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
    """A function of one point, for batches: in one call if that gives the same on the probe."""

    def one_by_one(columns: Columns) -> np.ndarray:
        return np.array([np.squeeze(function(row)) for row in _rows(columns)], float)

    def at_once(columns: Columns) -> np.ndarray:
        size = len(next(iter(columns.values())))
        return np.broadcast_to(np.asarray(function(columns), float), size)

    expected = one_by_one(probe)
    try:
        return at_once if same_values(at_once(probe), expected) else one_by_one
    except Exception:  # code that was written for numbers can fail on arrays in any way
        return one_by_one
