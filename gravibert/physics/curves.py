"""Noise curves: those that bilby ships, by name, or a user's own text file."""

from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gravibert.errors import InputError, require, suggest
from gravibert.text import read_table

MAX_BYTES = 200_000_000


@dataclass(frozen=True)
class Curve:
    """A one-sided amplitude spectral density, in 1/sqrt(Hz), at increasing frequencies in Hz."""

    path: Path
    frequencies: NDArray[np.float64]
    asd: NDArray[np.float64]

    def at(self, frequencies: NDArray[np.float64]) -> NDArray[np.float64]:
        """The ASD in a band that the curve must cover, interpolated in log-log."""
        low, high = frequencies.min(), frequencies.max()
        require(
            self.frequencies[0] <= low and high <= self.frequencies[-1],
            f"{self.path} covers {self.frequencies[0]:g}-{self.frequencies[-1]:g} Hz,"
            f" but {low:g}-{high:g} Hz is needed",
        )
        first = np.searchsorted(self.frequencies, low, side="right") - 1
        band = slice(first, np.searchsorted(self.frequencies, high) + 1)
        nodes, asd = self.frequencies[band], self.asd[band]
        if not (usable := np.isfinite(asd) & (asd > 0)).all():
            raise InputError(
                f"{self.path} has no positive value at {nodes[~usable][0]:g} Hz, inside the band"
            )
        return np.exp(np.interp(np.log(frequencies), np.log(nodes), np.log(asd)))


def named_curves() -> dict[str, Path]:
    """bilby's curves by name, such as `ET_B`, `AdV` or `aLIGO_O4_high`. Does not import bilby."""
    folder = Path(str(distribution("bilby").locate_file("bilby/gw/detector/noise_curves")))
    return {path.stem[:-4]: path for path in sorted(folder.glob("*_?sd.txt"), reverse=True)}


def find_curve(name: str) -> Path:
    """The file that a curve's name or path stands for."""
    if (path := Path(name).expanduser()).is_file():
        return path
    named = named_curves()
    for known, path in named.items():
        if known.lower() == name.lower():
            return path
    raise InputError(f"'{name}' is neither a noise-curve file nor a known curve{suggest(name, named)}")


def curve_name(path: Path) -> str:
    """What leads `find_curve` to this file from any folder."""
    return {path: name for name, path in named_curves().items()}.get(path, str(path.resolve()))


def read_curve(path: Path) -> Curve:
    """Read two columns: frequency, then ASD or PSD. Their size, 20 orders apart, tells which."""
    require(path.stat().st_size <= MAX_BYTES, f"{path} is larger than {MAX_BYTES // 10**6} MB")
    _, rows = read_table(path)
    require(
        rows.shape[1] == 2, f"{path} must have 2 columns, frequency and then noise level, not {rows.shape[1]}"
    )
    require(np.isfinite(rows[:, 0]).all(), f"{path} has a frequency that is not a number")
    frequencies, values = rows[rows[:, 0] > 0][np.argsort(rows[rows[:, 0] > 0, 0])].T
    require(
        len(frequencies) > 1 and (values > 0).any(),
        f"{path} has no rows of just two numbers, frequency and then noise level",
    )
    clashes = (np.diff(frequencies) == 0) & ~np.isclose(values[1:], values[:-1], atol=0, equal_nan=True)
    if clashes.any():
        raise InputError(f"{path} has two values at {frequencies[clashes.argmax()]:g} Hz; is it two curves?")
    best = values[values > 0].min()
    require(
        1e-56 < best < 1e-34 or 1e-28 < best < 1e-17,
        f"{path} falls to {best:g} in its second column, after frequency:"
        " neither an ASD (near 1e-23) nor a PSD (near 1e-46)",
    )
    return Curve(path, frequencies, np.sqrt(values.clip(min=0)) if best < 1e-34 else values)
