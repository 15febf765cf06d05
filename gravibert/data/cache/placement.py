"""How each protocol puts a clean waveform into the window."""

import numpy as np
from numpy.typing import NDArray

from gravibert.physics.waveforms import Binary, generate
from gravibert.settings import Protocol

MERGER_FRACTION = 0.8125  # of the window, under `blind`
REFERENCE = "SEOBNRv4_opt"


def place(approximant: str, binary: Binary, protocol: Protocol) -> tuple[NDArray[np.float32], int]:
    """The window at 1 Mpc, and how many of its samples are not padding."""
    strain = (_from_highpass if protocol.padded else _around_merger)(approximant, binary, protocol)
    return np.pad(strain, (0, protocol.samples - len(strain))).astype(np.float32), len(strain)


def _from_highpass(approximant: str, binary: Binary, protocol: Protocol) -> NDArray[np.float64]:
    """The last samples of a waveform that starts at the highpass, on the time grid of its SEOBNRv4 twin."""
    twin = generate(REFERENCE, binary, protocol.sample_rate, protocol.highpass)
    own = (
        twin
        if approximant == REFERENCE
        else generate(approximant, binary, protocol.sample_rate, protocol.highpass)
    )
    return own.window(len(twin.strain), twin.merger)[-protocol.samples :]


def _around_merger(approximant: str, binary: Binary, protocol: Protocol) -> NDArray[np.float64]:
    """A full window of a waveform that began before it, so that its start tells nothing."""
    merger = round(MERGER_FRACTION * protocol.samples)
    lead = 3 * protocol.duration  # at leading order; the true time is up to half of that
    while True:
        frequency = binary.frequency_before_merger(lead)
        waveform = generate(approximant, binary, protocol.sample_rate, frequency)
        if waveform.merger >= merger:
            return waveform.window(protocol.samples, merger)
        lead *= 2
