"""FLEX's settings. The defaults are the fast cycle; `conf/flex/published.yaml` has the authors'."""

from collections.abc import Mapping
from dataclasses import dataclass, field, is_dataclass, replace
from typing import Any, TypeVar, get_args, get_type_hints

import numpy as np

from gravibert.errors import InputError, one_of, positive, require, suggest

T = TypeVar("T")

_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "a word"}


@dataclass
class Design:
    """Where the true likelihood is evaluated before the first training."""

    method: str = "nested"  # or the published annealed 'kde'
    prior_calls: int = 3000
    stage_calls: int | None = None  # None: 400, and more beyond four parameters
    calls: int = 150_000  # in all; 'nested' stops once it has resolved the posterior

    def __post_init__(self) -> None:
        one_of("flex.design.method", self.method, "nested", "kde")
        positive(self, "flex.design.", "prior_calls stage_calls calls")
        require(self.prior_calls >= 100, "flex.design.prior_calls must be at least 100")
        require((self.stage_calls or 100) >= 100, "flex.design.stage_calls must be at least 100")


@dataclass
class Training:
    """The surrogate and how it is fitted."""

    width: int = 48
    blocks: int = 3
    guided: bool = True  # also feed it whitened coordinates and a rough posterior density
    loss: str = "log"
    optimiser: str = "adam"
    learning_rate: float = 6e-3
    batch_size: int = 256
    epochs: int = 50
    restarts: int = 1  # periods of the cosine schedule
    l1: float = 0.0

    def __post_init__(self) -> None:
        one_of("flex.training.loss", self.loss, "log", "linear")
        one_of("flex.training.optimiser", self.optimiser, "adam", "adamax")
        positive(self, "flex.training.", "width blocks learning_rate batch_size epochs restarts")
        require(self.l1 >= 0, f"flex.training.l1 must be zero or more, not {self.l1}")


@dataclass
class Chains:
    """Parallel tempering, for `sampler=eryn`. Each temperature is twice the last."""

    temperatures: int = 10
    walkers: int = 100
    steps: int = 2000

    def __post_init__(self) -> None:
        positive(self, "flex.chains.", "temperatures walkers steps")


@dataclass
class Settings:
    """One run of the cycle."""

    design: Design = field(default_factory=Design)
    training: Training = field(default_factory=Training)
    sampler: str = "importance"  # or 'eryn'
    chains: Chains = field(default_factory=Chains)
    check_samples: int = 1000
    samples: int = 8000  # of the fresh draw that confirms the check and becomes the result
    min_ess_fraction: float = 0.5
    scouts: int = 8  # searches for modes that the surrogate lacks
    max_missed_mass: float = 0.01
    retrain_calls: int = 1000  # from the surrogate, half of them at retrain_temperature
    retrain_temperature: float = 4.0
    refine_stages: int = 4  # of the design, after a failed cycle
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
    """A copy with the entries of a nested dict. Settings of the same class replace these as a whole.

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
    """A value as a plain `hint`. An ini gives `1e4` for a whole number and `"None"` for `None`."""
    kind, *optional = get_args(hint) or (hint,)
    value = value.item() if isinstance(value, np.generic) else value
    if optional and value in (None, "None"):
        return None
    if (kind, type(value)) == (float, int) or ((kind, type(value)) == (int, float) and value.is_integer()):
        value = kind(value)
    require(type(value) is kind, f"{name} must be {_KINDS[kind]}, not {value!r}")
    return value
