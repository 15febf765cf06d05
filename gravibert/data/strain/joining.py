"""Joins the files of one detector into one series."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from gravibert.data.strain.quality import merged
from gravibert.data.strain.series import Strain
from gravibert.errors import InputError, require

# The fraction of a sample by which the times of two files may be out of step. At the highest sample rate, a
# GPS time in float64 is accurate to 0.02 of a sample.
_GRID_TOLERANCE = 0.05
# The relative difference that is allowed where files overlap, so that a copy in float32 or in text counts as
# equal to its original.
_VALUE_TOLERANCE = 1e-5


def joined(pieces: Sequence[Strain]) -> Strain:
    """Join pieces of one detector's strain, given in any order, into one series with NaN in its holes.

    Raises:
        InputError: If the pieces differ in sample rate, are out of step, or disagree where they overlap.
    """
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
