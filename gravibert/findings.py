"""A failed check. `gravibert.events.checks.questions` lists the checks, and is where a new one is added."""

from typing import NamedTuple


class Finding(NamedTuple):
    """A check that failed.

    Attributes:
        check: Its name, which `overrule=` takes.
        cause: A sentence that says what is wrong and, if possible, what to do.
    """

    check: str
    cause: str
