"""FLEX's settings. `conf/flex/published.yaml` replaces the fast defaults with the published method's."""

from collections.abc import Mapping
from dataclasses import dataclass, field, is_dataclass, replace
from typing import Any, TypeVar, get_args, get_type_hints

import numpy as np

from gravibert.errors import InputError, one_of, positive, require, suggest

T = TypeVar("T")

_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "a word"}


@dataclass
class Design:
    """How the points are chosen at which the true likelihood is evaluated before the first training.

    Attributes:
        method: `nested` follows a rising likelihood level with Gaussian mixtures. `kde` is the published
            method, which follows a falling temperature with kernel density estimates.
        prior_calls: The number of first draws, which explore the prior. It must be at least 100.
        stage_calls: The number of draws in each later stage, at least 100. `None` gives `25 d^2` for `d`
            parameters, kept between 400 and 4,000.
        calls: No further stage is begun if it would take the design beyond this many draws. `nested` stops
            earlier, once it has resolved the posterior.
    """

    method: str = "nested"
    prior_calls: int = 3000
    stage_calls: int | None = None
    calls: int = 150_000

    def __post_init__(self) -> None:
        one_of("flex.design.method", self.method, "nested", "kde")
        positive(self, "flex.design.", "prior_calls stage_calls calls")
        require(self.prior_calls >= 100, "flex.design.prior_calls must be at least 100")
        require((self.stage_calls or 100) >= 100, "flex.design.stage_calls must be at least 100")


@dataclass
class Training:
    """The surrogate's network, and how it is fitted.

    Attributes:
        width: The number of units in each hidden layer.
        blocks: The number of residual blocks.
        guided: Whether the network also receives coordinates that are whitened by the posterior's covariance,
            and a rough posterior density.
        loss: `log` is a Huber loss on `ln L`, with values far below the posterior compressed. `linear` is the
            published loss, the squared error of `L`.
        optimiser: `adam` or `adamax`.
        learning_rate: The learning rate at the start of each period of the cosine schedule.
        batch_size: The number of points in each step.
        epochs: The number of epochs in each cycle.
        restarts: The number of periods of the cosine schedule in each cycle.
        l1: The factor on an L1 penalty on the network's parameters. Zero turns it off.
    """

    width: int = 48
    blocks: int = 3
    guided: bool = True
    loss: str = "log"
    optimiser: str = "adam"
    learning_rate: float = 6e-3
    batch_size: int = 256
    epochs: int = 50
    restarts: int = 1
    l1: float = 0.0

    def __post_init__(self) -> None:
        one_of("flex.training.loss", self.loss, "log", "linear")
        one_of("flex.training.optimiser", self.optimiser, "adam", "adamax")
        positive(self, "flex.training.", "width blocks learning_rate batch_size epochs restarts")
        require(self.l1 >= 0, f"flex.training.l1 must be zero or more, not {self.l1}")


@dataclass
class Chains:
    """The parallel-tempered MCMC that `sampler=eryn` runs.

    Attributes:
        temperatures: The number of temperatures. The first is 1, and each is twice the one before.
        walkers: The number of walkers at each temperature.
        steps: The number of steps of the burn-in, and the least number for each draw.
    """

    temperatures: int = 10
    walkers: int = 100
    steps: int = 2000

    def __post_init__(self) -> None:
        positive(self, "flex.chains.", "temperatures walkers steps")


@dataclass
class Settings:
    """The settings of one run of FLEX.

    Attributes:
        design: How the first training points are chosen.
        training: The surrogate and its training.
        sampler: How the surrogate is sampled: `importance` for importance resampling, or `eryn` for MCMC.
        chains: The settings of the MCMC, which only `eryn` uses.
        check_samples: The size of the draw that first tests a surrogate. It must be at least 100.
        samples: The size of the fresh draw that confirms the test and becomes the result. It must be at least
            100.
        min_ess_fraction: The effective sample size that both draws must reach, as a fraction of their size.
        scouts: The number of local searches for modes that the surrogate lacks. It may be zero.
        max_missed_mass: The largest fraction of the posterior that may lie out of the sampler's reach.
        retrain_calls: The number of points that are drawn from the surrogate and evaluated after a failed
            cycle.
        retrain_temperature: The temperature at which half of those points are drawn.
        refine_stages: The number of stages that are added to the design after a failed cycle. It may be zero.
        max_cycles: The run gives up after this many cycles.
        max_calls: The run gives up if `retrain_calls` more likelihood calls would exceed this number.
    """

    design: Design = field(default_factory=Design)
    training: Training = field(default_factory=Training)
    sampler: str = "importance"
    chains: Chains = field(default_factory=Chains)
    check_samples: int = 1000
    samples: int = 8000
    min_ess_fraction: float = 0.5
    scouts: int = 8
    max_missed_mass: float = 0.01
    retrain_calls: int = 1000
    retrain_temperature: float = 4.0
    refine_stages: int = 4
    max_cycles: int = 8
    max_calls: int = 300_000

    def __post_init__(self) -> None:
        one_of("flex.sampler", self.sampler, "importance", "eryn")
        positive(self, "flex.", "check_samples samples min_ess_fraction max_missed_mass")
        positive(self, "flex.", "retrain_calls retrain_temperature max_cycles max_calls")
        require(self.scouts >= 0, f"flex.scouts must be zero or more, not {self.scouts}")
        require(self.refine_stages >= 0, f"flex.refine_stages must be zero or more, not {self.refine_stages}")
        require(self.min_ess_fraction < 1, "flex.min_ess_fraction must be below 1")
        require(
            min(self.samples, self.check_samples) >= 100, "flex.samples and check_samples must be 100 or more"
        )


def updated(settings: T, changes: object, name: str = "flex") -> T:
    """A copy of some settings with changes applied, after checking their names and types.

    Args:
        settings: An instance of a dataclass, which may hold further dataclasses.
        changes: A nested dict of new values. In place of a dict at any level, an instance of that level's
            class replaces all its values.
        name: What messages call these settings.

    >>> updated(Settings(), {"design": {"prior_calls": 1e4}}).design
    Design(method='nested', prior_calls=10000, stage_calls=None, calls=150000)
    """
    if isinstance(changes, type(settings)):
        changes = vars(changes)
    if not isinstance(changes, Mapping):
        raise InputError(f"{name} must be a dict of settings, not {changes!r}")
    hints, values = get_type_hints(type(settings)), {}
    for key, value in changes.items():
        require(key in hints, f"there is no setting '{name}.{key}'{suggest(str(key), hints)}")
        if is_dataclass(hints[key]):
            values[key] = updated(getattr(settings, key), value, f"{name}.{key}")
        else:
            values[key] = _as_type(value, hints[key], f"{name}.{key}")
    return replace(settings, **values)  # type: ignore[type-var]


def _as_type(value: Any, hint: Any, name: str) -> Any:
    """Convert a value to the built-in type that `hint` names, or raise `InputError`.

    An ini file gives `1e4` for a whole number and `"None"` for `None`, so both are accepted.
    """
    kind, *optional = get_args(hint) or (hint,)
    value = value.item() if isinstance(value, np.generic) else value
    if optional and value in (None, "None"):
        return None
    if (kind, type(value)) == (float, int) or ((kind, type(value)) == (int, float) and value.is_integer()):
        value = kind(value)
    require(type(value) is kind, f"{name} must be {_KINDS[kind]}, not {value!r}")
    return value
