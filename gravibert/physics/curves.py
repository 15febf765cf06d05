"""Noise curves: those that bilby ships, by name, or a user's own file."""

from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gravibert.errors import InputError, require, suggest
from gravibert.physics.curve_files import FILLER, Column, columns_in


@dataclass(frozen=True)
class Curve:
    """A detector's noise curve, as a one-sided amplitude spectral density (ASD).

    Attributes:
        path: The file that it was read from.
        frequencies: Positive frequencies in Hz, in increasing order.
        asd: The square root of the PSD at those frequencies, in 1/sqrt(Hz).
        column: Which of the file's curves this is, if the user chose one.
    """

    path: Path
    frequencies: NDArray[np.float64]
    asd: NDArray[np.float64]
    column: str | None = None

    @property
    def name(self) -> str:
        """The file's name, with the chosen column if there is one."""
        return _with_column(Path(self.path).name, self.column)

    @property
    def band(self) -> tuple[float, float]:
        """The lowest and highest frequency at which the ASD is not zero, NaN, infinite or a placeholder."""
        real = self.frequencies[(self.asd > 0) & (self.asd < FILLER)]
        return float(real[0]), float(real[-1])

    def at(self, frequencies: NDArray[np.float64]) -> NDArray[np.float64]:
        """The ASD at these frequencies in Hz, interpolated linearly in the logarithms of both.

        Raises:
            InputError: If the curve does not cover their range, or is not positive and finite throughout it.
        """
        low, high = frequencies.min(), frequencies.max()
        source = _with_column(self.path, self.column)
        require(
            self.frequencies[0] <= low and high <= self.frequencies[-1],
            f"{source} covers {self.frequencies[0]:g}-{self.frequencies[-1]:g} Hz,"
            f" but {low:g}-{high:g} Hz is needed",
        )
        first = np.searchsorted(self.frequencies, low, side="right") - 1
        band = slice(first, np.searchsorted(self.frequencies, high) + 1)
        nodes, asd = self.frequencies[band], self.asd[band]
        if not (usable := np.isfinite(asd) & (asd > 0)).all():
            raise InputError(f"{source} has no positive value at {nodes[~usable][0]:g} Hz, inside the band")
        return np.exp(np.interp(np.log(frequencies), np.log(nodes), np.log(asd)))


def named_curves() -> dict[str, Path]:
    """The files of bilby's curves by name, such as `ET_B` or `aLIGO_O4_high`. bilby is not imported."""
    folder = Path(str(distribution("bilby").locate_file("bilby/gw/detector/noise_curves")))
    return {path.stem[:-4]: path for path in sorted(folder.glob("*_?sd.txt"), reverse=True)}


def find_curve(name: str) -> Path:
    """The file for a path, or for the name of one of bilby's curves in any letter case."""
    if (path := Path(name).expanduser()).is_file():
        return path
    named = named_curves()
    for known, path in named.items():
        if known.lower() == name.lower():
            return path
    raise InputError(f"'{name}' is neither a noise-curve file nor a known curve{suggest(name, named)}")


def curve_name(path: Path) -> str:
    """A name by which `find_curve` finds this file from any folder: bilby's name, or the absolute path."""
    return {path: name for name, path in named_curves().items()}.get(path, str(path.resolve()))


def load_curve(name: str) -> Curve:
    """Read a noise curve as the user names it.

    Args:
        name: The name of one of bilby's curves, a path, or `PATH:COLUMN` for a file with several curves.
    """
    if not Path(name).expanduser().is_file():
        for colon in (index for index, character in enumerate(name) if character == ":"):
            if (path := Path(name[:colon]).expanduser()).is_file():
                return read_curve(path, name[colon + 1 :])
    return read_curve(find_curve(name))


def read_curve(path: Path, column: str | None = None) -> Curve:
    """Read a noise curve from a file that holds either an ASD or a PSD.

    The smallest positive value tells which it is: an ASD's lies between 1e-28 and 1e-17, and a PSD's between
    1e-56 and 1e-34. Rows at frequencies of zero or less are dropped.

    Args:
        path: A file in any format that `columns_in` reads.
        column: The name of one of the file's curves, or its number counted from 1. It may be left out if the
            file holds only one.
    """
    _, frequencies, values = _choose(columns_in(path), column, path)
    source = _with_column(path, column)
    require(np.isfinite(frequencies).all(), f"{source} has a frequency that is not a number")
    order = np.argsort(frequencies)[np.count_nonzero(frequencies <= 0) :]
    frequencies, values = frequencies[order], values[order]
    require(len(frequencies) > 1, f"{source} needs two or more rows of frequency and then noise level")
    require(
        (values > 0).any(), f"{source} has no positive value; a PSD that is saved as float32 becomes zeros"
    )
    clashes = (np.diff(frequencies) == 0) & ~np.isclose(values[1:], values[:-1], atol=0, equal_nan=True)
    if clashes.any():
        raise InputError(
            f"{source} has two values at {frequencies[clashes.argmax()]:g} Hz; is it two curves?"
        )
    best = values[values > 0].min()
    require(
        1e-56 < best < 1e-34 or 1e-28 < best < 1e-17,
        f"{source} falls to {best:g}, in the column after frequency:"
        " neither an ASD (near 1e-23) nor a PSD (near 1e-46)",
    )
    return Curve(path, frequencies, np.sqrt(values.clip(min=0)) if best < 1e-34 else values, column)


def _choose(columns: list[Column], wanted: str | None, path: Path) -> Column:
    if wanted is None:
        matches = columns
    else:
        matches = [each for each in columns if each.name.lower() == wanted.lower()] or [
            each for number, each in enumerate(columns, 1) if str(number) == wanted
        ]
    if len(matches) == 1:
        return matches[0]
    listing = [f"{n} ({each.name})" if each.name else str(n) for n, each in enumerate(columns[:6], 1)]
    fault = f"holds {len(columns)} curves" if wanted is None else f"has no single curve '{wanted}'"
    raise InputError(
        f"{path} {fault}; in psd=, choose among {', '.join(listing)} by number or name,"
        f" as in {_with_column(path, columns[0].name or '1')}"
    )


def _with_column(file: Path | str, column: str | None) -> str:
    return f"{file}:{column}" if column else str(file)
