"""From strain to the likelihood's segment: its spectrum, its noise curve and its band."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import signal

from experiments.events.trials import gaussian_noise
from gravibert.data.segment import Layout, make_segment
from gravibert.data.strain.series import Strain
from gravibert.errors import InputError
from gravibert.physics.curves import Curve, find_curve, read_curve

START, RATE, SIGMA = 1_000_000_000, 1024, 1e-21
NOISE = Strain("L1", np.random.default_rng(0).normal(0, SIGMA, 32 * RATE), START, RATE, "noise.hdf5")
LAYOUT = Layout(START + 16.4, maximum_frequency=400)
TIMES, FLAT = np.arange(32 * RATE) / RATE, 2 * SIGMA**2 / RATE


def flat_curve():
    return Curve(Path("flat.txt"), np.array([1.0, 1000.0]), np.full(2, FLAT**0.5))


def coloured(name, seconds=32, seed=0):
    return gaussian_noise("H1", read_curve(find_curve(name)), START, seconds, np.random.default_rng(seed))


def estimated(values):
    return make_segment([replace(NOISE, values=values)], [None], LAYOUT)


@pytest.mark.parametrize("seconds", [16, 24, 32])
def test_the_estimate_inflates_neither_snrs_nor_precision(seconds):
    layout = replace(LAYOUT, gps=START + seconds / 2 - 1)
    true = read_curve(find_curve("aLIGO_mid")).at(layout.frequencies) ** 2
    weights = layout.frequencies ** (-7 / 3) / true
    ratios = true / [
        make_segment([coloured("aLIGO_mid", seconds, seed)], [None], layout).psd[0] for seed in range(25)
    ]
    squared_snr, variance = (np.average(ratios**power, axis=1, weights=weights).mean() for power in (1, 2))
    assert squared_snr == pytest.approx(1, abs=0.04) and variance / squared_snr == pytest.approx(1, abs=0.05)


def test_a_line_is_kept_and_its_surroundings_stay_smooth():
    segment = estimated(NOISE.values + 3 * SIGMA * np.sin(2 * np.pi * 60.1 * TIMES))
    psd, distance = segment.psd[0] / FLAT, np.abs(segment.frequencies - 60.1)
    assert psd[distance < 5].sum() * FLAT / 4 == pytest.approx((3 * SIGMA) ** 2 / 2, rel=0.25)
    assert np.quantile(np.abs(np.log(psd[distance > 10])), 0.95) < 0.15


@pytest.mark.parametrize("snr", [30, 300, 10_000])
def test_a_glitch_and_a_gap_leave_the_estimate_alone(snr):
    glitch = np.exp(-(((TIMES - 7) / 0.004) ** 2)) * np.cos(2 * np.pi * 100 * TIMES)
    values = NOISE.values + glitch * snr * SIGMA / np.linalg.norm(glitch)
    values[-RATE:] = np.nan
    segment = estimated(values)
    assert np.mean(FLAT / segment.psd[0, segment.frequencies < 200]) == pytest.approx(1, abs=0.06)


def test_a_notch_gets_no_weight():
    notch = signal.butter(4, [56, 64], "bandstop", fs=RATE, output="sos")
    segment = estimated(signal.sosfiltfilt(notch, NOISE.values))
    distance = np.abs(segment.frequencies - 60)
    assert not segment.heard[0, distance < 4].any() and segment.heard[0, distance > 14].all()


@pytest.mark.parametrize(
    "name", ["aLIGO_early", "aLIGO_O4_high", "AdV", "KAGRA_design", "ET_D", "ET_B", "CE"]
)
def test_no_detectors_own_noise_passes_for_filtered(name):
    assert make_segment([coloured(name)], [None], LAYOUT).bands.tolist() == [[20, 400]]


def test_another_rate_and_an_offset_grid_give_the_same_spectrum():
    faster = Strain(
        "H1", signal.resample(NOISE.values, 128 * RATE)[1::2], START + 0.25 / RATE, 2 * RATE, "fast"
    )
    segment = make_segment([NOISE, faster], [flat_curve()] * 2, LAYOUT)
    assert np.linalg.norm(segment.strain[0] - segment.strain[1]) < 2e-3 * np.linalg.norm(segment.strain[0])


def test_loud_noise_below_the_band_does_not_leak_past_a_given_psd():
    rumble = 1e5 * SIGMA * np.sin(2 * np.pi * 6.1 * np.arange(32 * RATE) / RATE)
    segment = make_segment([replace(NOISE, values=NOISE.values + rumble)], [flat_curve()], LAYOUT)
    assert -segment.noise_log_likelihood / segment.strain.size == pytest.approx(0.9375, abs=0.08)


@pytest.mark.parametrize(
    ("values", "curve", "cause"),
    [
        (NOISE.values[: 18 * RATE], None, "needs 1000000014.4 to 1000000018.4"),
        (
            np.where(np.arange(32 * RATE) // RATE == 15, np.nan, NOISE.values),
            None,
            "gap.*15.000 to 1000000016.000",
        ),
        (np.where(np.arange(32 * RATE) // RATE == 15, 0, NOISE.values), flat_curve(), "gap"),
        (
            np.where(np.arange(32 * RATE) < 7 * RATE, np.nan, NOISE.values)[: 22 * RATE],
            None,
            "too little data.*psd=",
        ),
    ],
)
def test_unusable_data_are_refused_by_cause(values, curve, cause):
    with pytest.raises(InputError, match=f"noise.hdf5.*{cause}"):
        make_segment([replace(NOISE, values=values)], [curve], LAYOUT)
