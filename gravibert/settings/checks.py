"""The checks that all settings share."""

import math

from gravibert.errors import require


def one_of(name: str, value: str, *choices: str) -> None:
    require(value in choices, f"{name} must be {' or '.join(choices)}, not '{value}'")


def positive(settings: object, prefix: str, names: str, most: float = math.inf) -> None:
    """Each named setting is `None`, or a positive number up to `most`, or a list of such numbers."""
    for name in names.split():
        value = getattr(settings, name)
        for each in value if isinstance(value, list) else [] if value is None else [value]:
            require(0 < each < math.inf, f"{prefix}{name} must be positive, not {value}")
            require(each <= most, f"{prefix}{name} must be at most {most:,}, not {value}")
