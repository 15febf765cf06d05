"""The checks that an event's answer must pass, by the names that `overrule=` takes."""

from collections.abc import Collection
from typing import NamedTuple

from gravibert.errors import require, suggest

#: Each check and the question that it asks. Where several fail, the earliest gives the reason.
CHECKS = {
    "quality": "Do the file's masks call the data usable?",
    "hardware_injection": "Do the file's masks rule out a hardware injection?",
    "filter": "Is the analysed band free of filtering?",
    "copy": "Does each detector have noise of its own?",
    "noise": "Does the noise curve match the data, band by band?",
    "time": "Is the signal near the given time?",
    "signal": "Is there a signal?",
    "glitch": "Is it a chirp, with no burst in its place or on top of it?",
    "coherence": "Do the detectors see the same wave?",
    "residual": "Is what the best fit leaves noise?",
    "bounds": "Does the source lie inside the prior?",
    "network": "Is the signal in the network's range, and do its samples fit the data?",
    "convergence": "Does FLEX's posterior match the true likelihood?",
}


class Finding(NamedTuple):
    """A check that failed, and a sentence that gives the cause."""

    check: str
    cause: str


def require_checks(names: Collection[str]) -> None:
    """Refuse a name that no check has."""
    for name in names:
        choices = suggest(name, CHECKS) or f"; they are {', '.join(CHECKS)}"
        require(name in CHECKS, f"overrule: there is no check '{name}'{choices}")
