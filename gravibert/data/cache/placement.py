"""Places a noise-free waveform in the window, as each protocol prescribes."""

import numpy as np
from numpy.typing import NDArray

from gravibert.physics.waveforms import Binary, generate
from gravibert.settings import Protocol

#: Where the merger lies under `protocol=blind` before any time shift, as a fraction of the window.
MERGER_FRACTION = 0.8125
#: The approximant that sets every waveform's length and time of merger under `protocol=paper`.
REFERENCE = "SEOBNRv4_opt"


def place(approximant: str, binary: Binary, protocol: Protocol) -> tuple[NDArray[np.float32], int]:
    """Simulate one face-on waveform at 1 Mpc, and place it in a window.

    Args:
        approximant: The model, spelled as `lal_name` gives it.
        binary: The masses and spins.
        protocol: The window's length and sample rate, and the rule that places the waveform.

    Returns:
        The window, and the number of its samples that come before the zero padding.
    """
    strain = (_from_highpass if protocol.padded else _around_merger)(approximant, binary, protocol)
    return np.pad(strain, (0, protocol.samples - len(strain))).astype(np.float32), len(strain)


def _from_highpass(approximant: str, binary: Binary, protocol: Protocol) -> NDArray[np.float64]:
    """A waveform that starts at the highpass frequency, cut to its last samples if it outlasts the window.

    It is given the length and the time of merger that `REFERENCE` has for the same binary.
    """
    twin = generate(REFERENCE, binary, protocol.sample_rate, protocol.highpass)
    own = (
        twin
        if approximant == REFERENCE
        else generate(approximant, binary, protocol.sample_rate, protocol.highpass)
    )
    return own.window(len(twin.strain), twin.merger)[-protocol.samples :]


def _around_merger(approximant: str, binary: Binary, protocol: Protocol) -> NDArray[np.float64]:
    """A full window of a waveform that began before it, so that its start says nothing of the source."""
    merger = round(MERGER_FRACTION * protocol.samples)
    # This is the time to the merger at leading order. The true time can be much shorter, hence the margin.
    lead = 3 * protocol.duration
    while True:
        frequency = binary.frequency_before_merger(lead)
        waveform = generate(approximant, binary, protocol.sample_rate, frequency)
        if waveform.merger >= merger:
            return waveform.window(protocol.samples, merger)
        lead *= 2
