"""Aligned-spin waveforms in the time domain, and the names of approximants.

pycbc and LAL are imported only by the functions that need them.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gravibert.errors import InputError, require, suggest
from gravibert.physics.conversions import chirp_mass, frequency_before_merger

#: The most samples that one waveform may have, by the leading-order chirp time, before it is cut.
MAX_LENGTH = 2**24


class Binary(NamedTuple):
    """The masses and aligned spins of one binary.

    Attributes:
        mass_1: The heavier mass, in solar masses in the detector frame.
        mass_2: The lighter mass.
        chi_1: The first body's dimensionless spin along the orbital angular momentum, from -1 to 1.
        chi_2: The same for the second body.
    """

    mass_1: float
    mass_2: float
    chi_1: float
    chi_2: float

    def frequency_before_merger(self, seconds: float) -> float:
        """The wave's frequency in Hz this many seconds before the merger, to leading order.

        `conversions.frequency_before_merger` gives the formula.
        """
        return frequency_before_merger(chirp_mass(self.mass_1, self.mass_2), seconds)


@dataclass(frozen=True)
class Waveform:
    """The plus polarisation of a face-on source at 1 Mpc.

    Attributes:
        strain: The samples of `h+`.
        merger: The index of the sample at the approximant's `t = 0`.
    """

    strain: NDArray[np.float64]
    merger: int

    def window(self, samples: int, merger: int) -> NDArray[np.float64]:
        """Cut a window from the waveform, with zeros wherever the waveform has no samples.

        Args:
            samples: The length of the window.
            merger: The index in the window at which the merger is to lie.

        >>> Waveform(np.array([1.0, 2, 3]), merger=2).window(4, merger=1)
        array([2., 3., 0., 0.])
        """
        start = self.merger - merger
        inside = self.strain[max(start, 0) : max(start + samples, 0)]
        return np.pad(inside, (max(-start, 0), samples))[:samples]


def approximant_key(name: str) -> str:
    """The lower-case spelling under which an approximant is compared and cached.

    `SEOBNRv4_opt` is `SEOBNRv4` with a faster integrator, so both have the key `seobnrv4`.
    """
    return name.lower().replace("seobnrv4_opt", "seobnrv4")


def find_approximant(name: str, known: Iterable[str], refusal: str) -> str:
    """The entry of `known` that a name stands for, in whatever letter case the user typed it.

    Args:
        name: The user's spelling.
        known: LAL's spellings. Of two that share an `approximant_key`, the later one is taken.
        refusal: The message of the `InputError` for an unknown name. The closest known name is added to it.

    >>> find_approximant("imrphenomd", ["IMRPhenomD", "TaylorF2"], "unknown approximant")
    'IMRPhenomD'
    """
    spellings = {approximant_key(spelling): spelling for spelling in known}
    key = approximant_key(name)
    require(key in spellings, f"{refusal}{suggest(name, spellings.values())}")
    return spellings[key]


def lal_name(name: str) -> str:
    """LAL's spelling of an approximant that pycbc can make in the time domain.

    `SEOBNRv4` becomes the faster `SEOBNRv4_opt`. An unknown name raises `InputError`.
    """
    from pycbc.waveform import td_approximants

    return find_approximant(name, [*td_approximants(), "SEOBNRv4_opt"], f"unknown approximant '{name}'")


def generate(approximant: str, binary: Binary, sample_rate: float, start_frequency: float) -> Waveform:
    """Simulate the waveform of one binary, face-on and at 1 Mpc.

    Args:
        approximant: The model, spelled as `lal_name` gives it.
        binary: The masses and spins, which must lie in the model's range.
        sample_rate: The samples in a second. Some models need the ringdown to lie below half of it.
        start_frequency: The frequency of the wave at its start, in Hz.

    Raises:
        InputError: If the waveform would have over `MAX_LENGTH` samples, or the model fails.
    """
    require(
        start_frequency >= binary.frequency_before_merger(MAX_LENGTH / sample_rate),
        f"masses {binary.mass_1:g} + {binary.mass_2:g} from {start_frequency:.3g} Hz take over {MAX_LENGTH:,}"
        " samples; raise protocol.highpass or protocol.mass_min",
    )
    from pycbc.waveform import get_td_waveform

    try:
        with quiet_lal():
            plus, _ = get_td_waveform(
                approximant=approximant,
                mass1=binary.mass_1,
                mass2=binary.mass_2,
                spin1z=binary.chi_1,
                spin2z=binary.chi_2,
                distance=1.0,
                delta_t=1 / sample_rate,
                f_lower=start_frequency,
            )
        if not (np.isfinite(plus.numpy()).all() and plus.numpy().any()):
            raise ValueError("the waveform is empty or not finite")
    except (RuntimeError, ValueError) as error:
        raise InputError(
            f"{approximant} cannot make masses {binary.mass_1:g} + {binary.mass_2:g} with spins"
            f" {binary.chi_1:.2g}, {binary.chi_2:.2g} at {sample_rate:g} Hz ({error}): they may lie outside"
            " its range, or ring above the Nyquist frequency; narrow the ranges or raise protocol.sample_rate"
        ) from None
    return Waveform(plus.numpy(), round(-float(plus.start_time) * sample_rate))


@contextmanager
def quiet_lal() -> Iterator[None]:
    """Keep LAL from printing its own error messages, for a block that reports failures in plain words."""
    import lal

    level = lal.GetDebugLevel()
    lal.ClobberDebugLevel(0)
    try:
        yield
    finally:
        lal.ClobberDebugLevel(level)
