"""What GWOSC's masks say of a detector's data: where a quality test fails, or a signal was injected."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

import numpy as np

from gravibert.data.strain.stretches import stretches_of

Kind = Literal["unusable", "doubtful", "injection"]

STANDARD_BITS = {
    "DQMASK": ("DATA", "CBC_CAT1", "CBC_CAT2", "CBC_CAT3", "BURST_CAT1", "BURST_CAT2", "BURST_CAT3"),
    "INJMASK": ("NO_CBC_HW_INJ", "NO_BURST_HW_INJ", "NO_DETCHAR_HW_INJ"),
}
"""The lowest bits of GWOSC's two masks, for a copy that has lost their names."""

_BITS_OF_KIND: dict[Kind, str] = {
    "unusable": r"DATA|\w+_CAT1",
    "doubtful": r"\w+_CAT[23]",
    "injection": r"NO_(CBC|BURST|DETCHAR)_HW_INJ",  # continuous and stochastic injections do no harm
}


class Flag(NamedTuple):
    """The GPS seconds from `start` up to `end`, in which the bit called `name` fails."""

    kind: Kind
    name: str
    start: float
    end: float


def flags_in(mask: np.ndarray, bits: Mapping[int, str], start: float, spacing: float) -> Iterator[Flag]:
    """The stretches in which a bit that matters is 0. `bits` gives the name of each bit by its position."""
    words = np.nan_to_num(mask).astype(np.int64)
    for bit, name in bits.items():
        fails = (words >> bit) & 1 == 0
        edges = start + spacing * stretches_of(fails)
        for kind, pattern in _BITS_OF_KIND.items():
            if re.fullmatch(pattern, name):
                yield from (Flag(kind, name, *span) for span in edges.tolist())


def merged(flags: Iterable[Flag]) -> tuple[Flag, ...]:
    """The flags in order of time. Stretches of one bit that touch or overlap become one."""
    kept: list[Flag] = []
    for flag in sorted(flags):
        if kept and kept[-1].name == flag.name and flag.start <= kept[-1].end:
            kept[-1] = kept[-1]._replace(end=max(kept[-1].end, flag.end))
        else:
            kept.append(flag)
    return tuple(sorted(kept, key=lambda flag: flag.start))


def mask_of(channel: str) -> str | None:
    """Which of GWOSC's masks a channel is, if any.

    >>> mask_of("H1:GWOSC-16KHZ_R2_DQMASK"), mask_of("L1:LOSC-INJMASK"), mask_of("L1:LOSC-STRAIN")
    ('DQMASK', 'INJMASK', None)
    """
    last_word = re.split(r"[-_:/]", channel.upper())[-1]
    return last_word if last_word in STANDARD_BITS else None
