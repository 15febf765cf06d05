"""Reads GWOSC's masks, which say where a detector's data fail a quality test or hold an injection."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

import numpy as np

from gravibert.data.strain.stretches import stretches_of

#: What a failed bit means: the data must not be used, may be used with care, or hold a hardware injection.
Kind = Literal["unusable", "doubtful", "injection"]

#: The names of the lowest bits of GWOSC's two masks, for a copy of a mask that has lost its names.
STANDARD_BITS = {
    "DQMASK": ("DATA", "CBC_CAT1", "CBC_CAT2", "CBC_CAT3", "BURST_CAT1", "BURST_CAT2", "BURST_CAT3"),
    "INJMASK": ("NO_CBC_HW_INJ", "NO_BURST_HW_INJ", "NO_DETCHAR_HW_INJ"),
}

# A pattern for the names of the bits of each kind. Continuous and stochastic injections do no harm, so their
# bits match none.
_BITS_OF_KIND: dict[Kind, str] = {
    "unusable": r"DATA|\w+_CAT1",
    "doubtful": r"\w+_CAT[23]",
    "injection": r"NO_(CBC|BURST|DETCHAR)_HW_INJ",
}


class Flag(NamedTuple):
    """A stretch of time in which one bit of a mask fails.

    Attributes:
        kind: What the failure means for the data.
        name: The name of the bit, such as `CBC_CAT1`.
        start: The GPS time at which the stretch starts.
        end: The GPS time at which it ends, which is not included.
    """

    kind: Kind
    name: str
    start: float
    end: float


def flags_in(mask: np.ndarray, bits: Mapping[int, str], start: float, spacing: float) -> Iterator[Flag]:
    """Yield a flag for each stretch in which a bit of one of the three kinds is 0, which means it fails.

    Args:
        mask: The series of integers. NaN counts as the failure of every bit.
        bits: The name of each bit, by its position from the lowest.
        start: The GPS time of the mask's first value.
        spacing: The seconds between its values.
    """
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
    """`DQMASK` or `INJMASK` if a channel's name shows it to be one of GWOSC's masks, or else `None`.

    >>> mask_of("H1:GWOSC-16KHZ_R2_DQMASK"), mask_of("L1:LOSC-INJMASK"), mask_of("L1:LOSC-STRAIN")
    ('DQMASK', 'INJMASK', None)
    """
    last_word = re.split(r"[-_:/]", channel.upper())[-1]
    return last_word if last_word in STANDARD_BITS else None
