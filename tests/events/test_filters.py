"""Filtered strain is analysed where the filter spared it, or refused under `filter`."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from gwpy.timeseries import TimeSeries
from scipy import signal

from experiments.events.trials import gaussian_noise, recordings
from gravibert.data.lvk.window import unsuited
from gravibert.data.segment import Layout, make_segment
from gravibert.data.strain.series import Strain, detector_in
from gravibert.errors import InputError
from gravibert.physics.curves import find_curve, read_curve

START, RATE = 1_000_000_000, 2048
LAYOUT, CURVE = Layout(START + 16), read_curve(find_curve("aLIGO_mid"))


@cache
def recorded(detector="H1"):
    """Like open data, it peaks near 8 Hz, and has a floor far below that."""
    rng = np.random.default_rng(ord(detector[0]))
    noise = gaussian_noise(detector, CURVE, START, 32, rng, RATE)
    sections = signal.butter(4, [7, 13], "band", fs=RATE, output="sos")
    rumble = signal.sosfilt(sections, rng.normal(0, 1e-17, 40 * RATE))[-32 * RATE :]
    return replace(noise, values=noise.values + rumble)


def design(order, corners, kind):
    return signal.butter(order, corners, kind, fs=RATE, output="sos")


def filtered(sections, run=signal.sosfiltfilt, detector="H1"):
    return replace(recorded(detector), values=run(sections, recorded(detector).values))


def segment_of(*strains, overrule=()):
    return make_segment(strains, [CURVE] * len(strains), LAYOUT, overrule)


def objection(segment):
    ((check, cause),) = segment.findings
    assert check == "filter"
    return cause


def test_unfiltered_strain_keeps_its_whole_band():
    segment = segment_of(recorded())
    assert segment.heard.all() and not segment.findings and not segment.notes


@pytest.mark.parametrize(
    ("order", "corners", "kind"),
    [
        (4, 32, "high"),
        (4, 130, "low"),
        (8, 300, "low"),
        (4, (35, 350), "band"),
        (4, (55, 65), "bandstop"),
    ],
)
def test_only_what_a_filter_of_zero_phase_spared_is_analysed(order, corners, kind):
    sections = design(order, corners, kind)
    segment = segment_of(filtered(sections))
    gain = np.abs(signal.sosfreqz(sections, segment.frequencies, fs=RATE)[1]) ** 2
    assert gain[segment.heard[0]].min() > 0.88 and segment.heard[0, gain > 0.999].mean() > 0.8
    assert segment.notes and not segment.findings


@pytest.mark.parametrize(
    ("method", "corners"),
    [("highpass", [15]), ("highpass", [30]), ("lowpass", [300]), ("lowpass", [600]), ("bandpass", [35, 350])],
)
def test_the_default_filters_of_gwpy_are_refused_for_their_ripple(method, corners):
    series = getattr(TimeSeries(recorded().values, sample_rate=RATE), method)(*corners)
    assert "not flat" in objection(segment_of(replace(recorded(), values=series.value)))


def test_a_high_pass_that_hides_below_the_band_is_known_by_its_ringing(open_data):
    strain = recordings(open_data / "events/GW150914")[0]
    hidden = replace(strain, values=TimeSeries(strain.values, sample_rate=strain.rate).highpass(10).value)
    plain, refused = (make_segment([each], [None], Layout(strain.start + 16)) for each in (strain, hidden))
    assert not plain.findings and "rings at its ends" in objection(refused)


def test_resampling_is_no_filter_and_hides_none():
    def halved(strain):
        return replace(strain, values=signal.resample_poly(strain.values, 1, 2), rate=RATE // 2)

    layout = replace(LAYOUT, maximum_frequency=400)
    causal = filtered(design(8, 10, "high"), signal.sosfilt)
    plain, hidden = (make_segment([halved(each)], [CURVE], layout) for each in (recorded(), causal))
    assert not plain.findings and "rings at its" in objection(hidden)


@pytest.mark.parametrize("corner", [15, 25])
def test_a_steep_high_pass_may_ripple_unless_the_user_vouches_for_it(corner):
    strain = filtered(design(8, corner, "high"))
    assert "not flat" in objection(segment_of(strain))
    assert corner < segment_of(strain, overrule=["filter"]).bands[0, 0] < 1.6 * corner


@pytest.mark.parametrize("filter_", [(8, 15, "high"), (4, 12, "high"), (8, 300, "low")])
def test_a_causal_filter_on_one_detector_is_refused(filter_):
    causal = filtered(design(*filter_), signal.sosfilt, "L1")
    assert "L1's strain rings at its start" in objection(segment_of(recorded(), causal))


def test_a_high_pass_whose_ends_are_cropped_is_refused_unless_the_user_vouches_for_it():
    cropped = filtered(design(8, 25, "high")).cropped(LAYOUT.gps, 12)
    assert "ends do not show" in objection(segment_of(cropped))
    assert 27 < segment_of(cropped, overrule=["filter"]).bands[0, 0] < 45


def test_a_low_pass_of_unknown_phase_must_be_shared():
    first, second = (filtered(design(8, 300, "low"), detector=name).cropped(LAYOUT.gps, 12) for name in "HL")
    assert not segment_of(first, second).findings
    assert "low-pass" in objection(segment_of(first, recorded("L1")))


@pytest.mark.parametrize("corner", [250, 300])
def test_the_network_is_not_given_gently_low_passed_strain(corner):
    segment = segment_of(filtered(design(1, corner, "low")))
    assert segment.findings or "was filtered" in unsuited(segment)


@pytest.mark.parametrize(("order", "corners"), [(2, (70, 200)), (4, (50, 150)), (8, (80, 130))])
def test_less_than_an_octave_is_refused(order, corners):
    assert "too little" in objection(segment_of(filtered(design(order, corners, "band"))))


@pytest.mark.parametrize("cut_off", [10, 15, 20])
@pytest.mark.parametrize("name", ["aLIGOZeroDetLowPower", "aLIGOBHBH20Deg", "aLIGOHighFrequency", "GEOHF"])
def test_simulated_noise_that_is_cut_off_was_not_filtered(name, cut_off):
    psd = pytest.importorskip("pycbc.psd").from_string(name, 8 * 4096 + 1, 1 / 16, cut_off)
    noise = pytest.importorskip("pycbc.noise").noise_from_psd(32 * 4096, 1 / 4096, psd, seed=cut_off).numpy()
    segment = segment_of(Strain("H1", noise, START, 4096, "noise"))
    assert segment.heard.all() and not segment.findings


@pytest.mark.parametrize("floor", [0, 1e-36, 1e-25])
def test_a_signal_without_noise_is_named_as_such(floor):
    times = np.arange(32 * RATE) / RATE - 16
    values = 1e-21 * np.exp(-((times / 0.02) ** 2)) * np.cos(600 * times) + floor * np.cos(100 * times)
    with pytest.raises(InputError, match="signal without noise"):
        make_segment([Strain("H1", values, START, RATE, "signal").calibrated()], [None], LAYOUT)


def test_the_einstein_telescope_is_known_by_its_channel():
    assert detector_in("E1:STRAIN") == "E1" and detector_in("1e1 Hz, 2.5e2") is None
