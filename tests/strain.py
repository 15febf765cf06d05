"""Strain series with a known merger in them."""

from dataclasses import replace

import numpy as np
from gwpy.timeseries import TimeSeries

from gravibert.data.segment import Layout
from gravibert.events.injection import add_signal, design_curve, silent_segment
from gravibert.events.settings import Injection
from gravibert.likelihood.aligned import Projector

RATE, SIGMA = 4096, 3e-22


def merger_in_white_noise(start, gps):
    """32 s in H1 and L1, with the example injection at an SNR of 20."""
    silence = silent_segment(["H1", "L1"], [design_curve("H1")] * 2, Layout(gps))
    silence = replace(silence, psd=np.full_like(silence.psd, 2 * SIGMA**2 / RATE))
    source = {key: value for key, value in vars(Injection()).items() if key not in ("snr", "noise")}
    merger, _ = add_signal(Projector(silence, "IMRPhenomD", 15), source | {"geocent_time": gps}, 20)
    spectra = np.zeros((2, 2 * RATE + 1), complex)
    spectra[:, merger.bins] = merger.strain
    values = np.random.default_rng(1).normal(0, SIGMA, (2, 32 * RATE))
    values[:, round((silence.start_time - start) * RATE) :][:, : 4 * RATE] += np.fft.irfft(spectra) * RATE
    return [
        TimeSeries(row, t0=start, sample_rate=RATE, name=f"{name}:STRAIN")
        for name, row in zip(silence.detectors, values, strict=True)
    ]
