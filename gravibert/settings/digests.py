"""The one rule that lets settings grow without renaming any stored run or cache.

Runs and caches are named for a digest of their settings. A setting that came after version 1 of the formats
is declared with `later`, and is left out of the digest while it has its default.
"""

from copy import copy
from dataclasses import field, fields, is_dataclass
from typing import Any


def later(default: Any = None) -> Any:
    """A dataclass field for a setting that stored runs and caches may not know."""
    return field(default_factory=lambda: copy(default), metadata={"later": default})


def recorded(settings: Any) -> dict[str, Any]:
    """A dataclass as nested dicts, without each `later` setting that has its default."""
    record = {}
    for each in fields(settings):
        value = getattr(settings, each.name)
        if "later" not in each.metadata or value != each.metadata["later"]:
            record[each.name] = recorded(value) if is_dataclass(value) else copy(value)
    return record
