"""`make chirps`: write the table of waveforms that `gravibert.trained.scope.chirps` reads."""

from itertools import product

import numpy as np
from pycbc.waveform import get_td_waveform

from gravibert.data.cache.placement import REFERENCE
from gravibert.physics.conversions import SOLAR_MASS_SECONDS
from gravibert.physics.waveforms import Binary
from gravibert.trained.scope.chirps import TABLE

MASS_RATIOS = 1.0, 0.55, 0.38, 0.27, 0.19, 0.14, 0.1, 0.07, 0.05
SPINS = -0.95, -0.8, -0.6, -0.4, -0.2, 0.0, 0.2, 0.4, 0.6, 0.8, 0.95
TOTAL_MASS = 100.0  # any would do, since a waveform only scales with it
UNIT = TOTAL_MASS * SOLAR_MASS_SECONDS
TIMES = 30 * np.sinh(np.linspace(np.arcsinh(-60_000 / 30), np.arcsinh(120 / 30), 300))  # dense at the merger


def tabulate(mass_ratio: float, spin: float) -> tuple[np.ndarray, np.ndarray]:
    """The amplitude, and the phase since the merger, at `TIMES`."""
    mass_1 = TOTAL_MASS / (1 + mass_ratio)
    binary = Binary(mass_1, TOTAL_MASS - mass_1, spin, spin)
    source = dict(zip(("mass1", "mass2", "spin1z", "spin2z"), binary, strict=True))
    start = binary.frequency_before_merger(-1.6 * TIMES[0] * UNIT)
    plus, cross = get_td_waveform(approximant=REFERENCE, delta_t=UNIT / 2, f_lower=start, **source)
    wave, times = plus.numpy() + 1j * cross.numpy(), plus.sample_times.numpy() / UNIT
    assert times[0] < TIMES[0]
    phase = np.unwrap(np.angle(wave))
    phase -= np.interp(0, times, phase)
    return np.interp(TIMES, times, abs(wave) / abs(wave).max()), np.interp(TIMES, times, phase)


def main() -> None:
    mass_ratios, spins = np.array(list(product(MASS_RATIOS, SPINS))).T
    amplitudes, phases = np.array(list(map(tabulate, mass_ratios, spins)), np.float32).swapaxes(0, 1)
    assert (phases[:, 0] < 0).all()  # the phase grows, so the wave has positive frequencies
    np.savez_compressed(
        TABLE, times=TIMES, mass_ratios=mass_ratios, spins=spins, amplitudes=amplitudes, phases=phases
    )


if __name__ == "__main__":
    main()
