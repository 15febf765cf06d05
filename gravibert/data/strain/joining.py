"""Joins the files of one detector into one series."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gravibert.data.strain.quality import merged
from gravibert.data.strain.series import Strain
from gravibert.errors import InputError, require

_GRID_TOLERANCE = 0.05  # of a sample; a GPS time in float64 is good to 0.02 of one at the highest rate
_VALUE_TOLERANCE = 1e-5  # of a value, so that a copy in float32 or in text equals its original


def joined(pieces: Sequence[Strain]) -> Strain:
    """The pieces, given in any order, on one grid. Holes are NaN, and pieces that overlap must agree."""
    if len(pieces) == 1:
        return pieces[0]
    pieces = sorted(pieces, key=lambda piece: piece.start)
    first = pieces[0]
    values = np.full(first.index_of(max(piece.end for piece in pieces)), np.nan)
    for count, piece in enumerate(pieces):
        offset = _offset(piece, first)
        place, present = values[offset : offset + len(piece.values)], ~piece.missing
        differs = present & ~np.isnan(place) & ~np.isclose(place, piece.values, _VALUE_TOLERANCE, atol=0)
        if differs.any():
            time = piece.time_of(int(differs.argmax()))
            other = next(each for each in reversed(pieces[:count]) if time < each.end)
            raise InputError(
                f"{piece.detector} is given twice: {other.source} and {piece.source}"
                f" hold different samples at GPS {time:.3f}"
            )
        np.copyto(place, piece.values, where=present & np.isnan(place))
    flags = merged(flag for piece in pieces for flag in piece.flags)
    return replace(first, values=values, source=" + ".join(piece.source for piece in pieces), flags=flags)


def _offset(piece: Strain, first: Strain) -> int:
    """The index, on the grid of `first`, of the piece's first sample."""
    both = f"{first.source} and {piece.source} both hold {first.detector}, but cannot be joined"
    require(piece.rate == first.rate, f"{both}: they have {first.rate} and {piece.rate} samples a second")
    offset = first.index_of(piece.start)
    shift = abs((piece.start - first.start) * first.rate - offset)
    require(shift <= _GRID_TOLERANCE, f"{both}: their times are out of step by {shift:.2f} of a sample")
    return offset
