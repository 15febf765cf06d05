"""The failures that are the user's to fix. The commands print them as one line."""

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


def suggest(word: str, choices: Iterable[str]) -> str:
    """The tail of a message about a mistyped word.

    >>> suggest("imrphenomdd", ["IMRPhenomD", "TaylorF2"])
    '; did you mean IMRPhenomD?'
    """
    spelling = {choice.lower(): choice for choice in choices}
    close = get_close_matches(word.lower(), spelling, n=1)
    return f"; did you mean {spelling[close[0]]}?" if close else ""
