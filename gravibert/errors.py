"""The errors that are the user's to fix, and the checks that raise them.

The commands print these errors as one line, without a traceback.
"""

import math
from collections.abc import Iterable
from difflib import get_close_matches


class GravibertError(Exception):
    """A failure whose message says what to do about it."""


class InputError(GravibertError, ValueError):
    """A setting, file or array that cannot be used."""


def require(condition: object, message: str) -> None:
    """Raise `InputError` unless the condition holds.

    Args:
        condition: Anything that has a truth value.
        message: One line that names the cause and, if possible, the remedy.
    """
    if not condition:
        raise InputError(message)


def one_of(name: str, value: str, *choices: str) -> None:
    """Raise `InputError` unless a setting has one of the allowed values.

    Args:
        name: The setting's full name as the user types it, such as `flex.sampler`.
        value: The setting's value.
        *choices: The allowed values.
    """
    require(value in choices, f"{name} must be {' or '.join(choices)}, not '{value}'")


def positive(settings: object, prefix: str, names: str, most: float = math.inf) -> None:
    """Raise `InputError` unless each named setting is a positive, finite number.

    A setting that is `None` passes. If a setting is a list, each of its entries is checked.

    Args:
        settings: The object that has the settings as attributes.
        prefix: What the user types before each name, such as `flex.design.`, with its final dot.
        names: The names of the attributes, separated by spaces.
        most: The largest value that is allowed.
    """
    for name in names.split():
        value = getattr(settings, name)
        for each in value if isinstance(value, list) else [] if value is None else [value]:
            require(0 < each < math.inf, f"{prefix}{name} must be positive, not {value}")
            require(each <= most, f"{prefix}{name} must be at most {most:,}, not {value}")


def suggest(word: str, choices: Iterable[str]) -> str:
    """A suggestion to append to the message about a mistyped word, or "" if no choice is close.

    Args:
        word: What the user typed. Letter case is ignored.
        choices: The words that would have been accepted.

    >>> suggest("imrphenomdd", ["IMRPhenomD", "TaylorF2"])
    '; did you mean IMRPhenomD?'
    """
    spelling = {choice.lower(): choice for choice in choices}
    close = get_close_matches(word.lower(), spelling, n=1)
    return f"; did you mean {spelling[close[0]]}?" if close else ""
