"""The failures that are the user's to fix. The commands print them as one line."""

import math
from collections.abc import Iterable
from difflib import get_close_matches


class GravibertError(Exception):
    """A failure whose message says what to do about it."""


class InputError(GravibertError, ValueError):
    """A setting, file or array that cannot be used."""


def require(condition: object, message: str) -> None:
    """Raise `InputError` unless the condition holds."""
    if not condition:
        raise InputError(message)


def one_of(name: str, value: str, *choices: str) -> None:
    require(value in choices, f"{name} must be {' or '.join(choices)}, not '{value}'")


def positive(settings: object, prefix: str, names: str, most: float = math.inf) -> None:
    """Each named setting is `None`, or a positive number up to `most`, or a list of such numbers."""
    for name in names.split():
        value = getattr(settings, name)
        for each in value if isinstance(value, list) else [] if value is None else [value]:
            require(0 < each < math.inf, f"{prefix}{name} must be positive, not {value}")
            require(each <= most, f"{prefix}{name} must be at most {most:,}, not {value}")


def suggest(word: str, choices: Iterable[str]) -> str:
    """The tail of a message about a mistyped word.

    >>> suggest("imrphenomdd", ["IMRPhenomD", "TaylorF2"])
    '; did you mean IMRPhenomD?'
    """
    spelling = {choice.lower(): choice for choice in choices}
    close = get_close_matches(word.lower(), spelling, n=1)
    return f"; did you mean {spelling[close[0]]}?" if close else ""
