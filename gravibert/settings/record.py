"""What a run records of its settings."""

from typing import Any

from gravibert.physics.parameters import BOUNDS
from gravibert.settings.data import Protocol, lvk_ranges
from gravibert.settings.digests import recorded
from gravibert.settings.trainer import Trainer

#: Where and how a run happens. Of these, only what `chosen_hardware` gives enters its record.
INCIDENTAL = ("run_dir", "runs_dir", "cache_dir", "workers", "trainer", "logger", "metric", "imports")


def essential(settings: Any) -> dict[str, Any]:
    """The settings that can change a result, as builtins. Under `protocol=lvk`, `prior` has its bounds."""
    record = _sections(settings)
    for name in getattr(settings, "unused", ()):
        section, _, key = name.rpartition(".")
        del (record[section] if section else record)[key]
    if "observing" in record:
        record["prior"] = {name: list(bounds) for name, bounds in BOUNDS.items()}
    return record


def as_first_recorded(settings: Any) -> dict[str, Any]:
    """The settings as version 0.2 recorded them, unused ones included. Run folders are named for these."""
    record = _sections(settings)
    if "observing" in record:
        record["protocol"] |= {name: getattr(Protocol, name) for name in lvk_ranges()}
    return record


def chosen_hardware(trainer: Trainer) -> dict[str, Any]:
    """The settings of `trainer` that change BatchNorm's statistics, random draws or rounding, where set.

    All arguments for Lightning count among them.

    >>> chosen_hardware(Trainer(devices=2, loader_workers=4))
    {'devices': 2}
    """
    values = {name: getattr(trainer, name) for name in ("devices", "precision", "compile", "micro_batch")}
    return {name: value for name, value in values.items() if value != getattr(Trainer, name)} | trainer.extra


def _sections(settings: Any) -> dict[str, Any]:
    return {key: value for key, value in recorded(settings).items() if key not in INCIDENTAL}
