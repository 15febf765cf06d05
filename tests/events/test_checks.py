"""Inputs that the likelihood does not fit, through both commands: each gets the right answer or its cause."""

import json
import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import bilby
import h5py
import numpy as np
import pandas as pd
import pytest
from gwpy.timeseries import TimeSeries
from scipy import signal

from experiments.events.trials import gaussian_noise, glitch, merger, plus
from gravibert.cli import compose
from gravibert.errors import GravibertError, InputError
from gravibert.events import run
from gravibert.events.inputs import load_event
from gravibert.events.settings import Infer, Injection, Predict
from gravibert.physics.curves import find_curve, read_curve
from tests.gwosc_mock import EVENTS

pytestmark = pytest.mark.usefixtures("without_corner_plots")

START, GPS, CURVE = 1_200_000_000, 1_200_000_016.0, "aLIGO_O4_high"
SOURCE = {"chirp_mass": 30.0, "mass_ratio": 0.8, "chi_1": 0.0, "chi_2": 0.0, "luminosity_distance": 1e3}
SOURCE |= {"ra": 4.3, "dec": 0.7, "theta_jn": 0.3, "psi": 0.4, "phase": 1.0, "geocent_time": GPS}


def at_snr(snr, strains):
    """Scaled under the true curve."""
    frequencies = np.fft.rfftfreq(len(strains[0].values), 1 / strains[0].rate)
    band = (frequencies >= 20) & (frequencies < 460)
    spectra = np.array([np.fft.rfft(each.values)[band] / each.rate for each in strains])
    found = np.linalg.norm(spectra / read_curve(find_curve(CURVE)).at(frequencies[band])) * (4 / 32) ** 0.5
    return [replace(each, values=each.values * snr / found) for each in strains]


@cache
def noise():
    rng = np.random.default_rng(0)
    return [gaussian_noise(name, read_curve(find_curve(CURVE)), START, 32, rng) for name in ("H1", "L1")]


@cache
def event(snr=24, approximant="IMRPhenomD", **changes):
    source = SOURCE | changes
    if "a_1" in source:
        del source["chi_1"], source["chi_2"]
    return plus(noise(), at_snr(snr, merger(noise(), source, approximant)))


def with_glitch(strains, kind, snr, late=0.0):
    return plus(strains, at_snr(snr, [glitch(strains[1], kind, GPS + late, np.random.default_rng(3))]))


def second(strains, **changes):
    return [strains[0], replace(strains[1], **changes)]


def filtered(strains, *design):
    sections = signal.butter(4, *design, fs=strains[0].rate, output="sos")
    return [replace(each, values=signal.sosfiltfilt(sections, each.values)) for each in strains]


@pytest.fixture
def command(tmp_path, quick):
    """Run a command on this strain, saved by gwpy. It gives the summary, with or without an answer."""

    def call(name, strains=(), **settings):
        for each in strains:
            path = tmp_path / f"{each.detector}.hdf5"
            TimeSeries(each.values, t0=each.start, sample_rate=each.rate, name=path.stem).write(
                path, overwrite=True
            )
            settings.setdefault("strain", []).append(str(path))
        settings = {"gps": GPS, "run_dir": str(tmp_path / name)} | settings
        try:
            return (
                run.infer(Infer(**{"flex": quick} | settings))
                if name == "infer"
                else run.predict(Predict(**settings))
            )
        except GravibertError as error:
            if isinstance(error, InputError):
                raise
            return json.loads(Path(settings["run_dir"], "summary.json").read_bytes())

    return call


def holds(summary, name, value):
    """Within half as much again as the 90% interval."""
    assert "parameters" in summary, summary["reason"]
    lower, median, upper = summary["parameters"][name].values()
    return median - 1.5 * (median - lower) < value < median + 1.5 * (upper - median)


PRECESSING = {"a_1": 0.9, "a_2": 0.9, "tilt_1": 1.57, "tilt_2": 1.57, "phi_12": 0.5, "phi_jl": 2.0}
FAULTS = {
    "noise alone": (noise, "signal", "no signal"),
    "a binary below the bank": (lambda: event(14, chirp_mass=3.0), "signal", "miss a lighter binary"),
    "a merger a second early": (lambda: event(geocent_time=GPS - 1), "signal", "no signal"),
    "a merger a second late": (lambda: event(geocent_time=GPS + 1), "time", r"gps \+0.9\d|gps \+1.0\d"),
    "a glitch": (lambda: with_glitch(noise(), "blip", 12), "glitch", "L1 holds a glitch"),
    "a glitch on the signal": (
        lambda: with_glitch(event(), "sine-Gaussian", 15),
        "glitch",
        "L1 holds a glitch on",
    ),
    "a flipped sign": (lambda: second(event(), values=-event()[1].values), "coherence", "wrong sign"),
    "a late clock": (lambda: second(event(), start=START + 0.125), "coherence", "start times"),
    "a copy": (lambda: second(event(), values=event()[0].values), "copy", "H1 and L1|L1 and H1"),
    "precession": (
        lambda: event(25, "IMRPhenomXPHM", mass_ratio=0.33, theta_jn=1.2, **PRECESSING),
        "residual|glitch",
        "precess|aligned-spin",
    ),
    "higher modes": (
        lambda: event(25, "IMRPhenomXPHM", chirp_mass=24.6, mass_ratio=0.1, theta_jn=1.57),
        "residual|glitch",
        "higher modes|aligned-spin",
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named_and_leaves_no_file_that_passes_for_an_answer(command, tmp_path, fault):
    make, check, cause = FAULTS[fault]
    summary = command("infer", make())
    assert not {"parameters", "log_bayes_factor"} & set(summary) and summary["converged"] is False
    assert re.fullmatch(check, summary["check"]) and re.search(cause, summary["reason"]), summary["reason"]
    assert {path.name for path in tmp_path.glob("infer/[!.]*")} == {
        "config.yaml",
        "report.html",
        "summary.json",
    }
    if fault in ("a flipped sign", "a copy"):  # both commands give one verdict
        assert command("predict", make())["reason"] == summary["reason"]


@pytest.mark.parametrize(("name", "off"), [("infer", 0.14), ("predict", 0.5), ("predict", -0.5)])
def test_a_gps_that_is_a_little_off_gives_the_usual_answer(command, name, off):
    summary = command(name, event(), gps=GPS + off)
    assert holds(summary, "geocent_time", GPS) and holds(summary, "chirp_mass", 30)
    assert "centred on" in summary["notes"][0]


@pytest.mark.parametrize(("off", "kept"), [(-0.5, slice(18_000)), (0.5, slice(14_700, None))])
def test_predict_follows_a_signal_near_the_end_of_a_file(command, tmp_path, off, kept):
    """The file holds a segment for the given time, but none for the signal's."""
    short = [replace(e, values=e.values[kept], start=e.time_of(kept.start or 0)) for e in event()]
    summary = command("predict", short, gps=GPS + off)
    assert holds(summary, "geocent_time", GPS) and holds(summary, "chirp_mass", 30)
    assert "centred on" in summary["notes"][0] and summary["snr"] == pytest.approx(23, abs=1.2)


def test_strain_without_noise_is_answered_and_a_curve_that_is_far_too_high_is_not(command, tmp_path):
    summary = command("predict", at_snr(24, merger(noise(), SOURCE)), psd=[CURVE] * 2)
    assert holds(summary, "chirp_mass", 30) and "holds no noise" in summary["notes"][-1]
    faint = [replace(each, values=each.values / 10) for each in event(120)]
    assert command("infer", faint, psd=[CURVE] * 2)["check"] == "noise"


def test_a_glitch_after_the_merger_does_no_harm(command):
    assert holds(command("predict", with_glitch(event(), "blip", 40, late=0.4)), "chirp_mass", 30)


def test_filtered_strain_is_analysed_in_the_band_that_was_spared(command, tmp_path):
    strains = filtered(event(30), [35, 250], "band")
    summary = command("infer", strains, overrule=["filter"])  # simulated noise hardly shows the phase
    low, high = summary["segment"]["band"]
    assert 40 < low < 70 and 130 < high < 200 and "was filtered" in summary["notes"][0]
    assert holds(summary, "chirp_mass", 30) and holds(summary, "chi_eff", 0)
    with pytest.raises(InputError, match=r"was filtered.*infer can"):
        command("predict", strains, overrule=["filter"])
    narrow = command("infer", filtered(event(), [70, 130], "band"), run_dir=str(tmp_path / "narrow"))
    assert narrow["check"] == "filter" and "too little" in narrow["reason"]


def test_a_given_curve_is_compared_band_by_band_and_away_from_the_signal(command, tmp_path):
    curve = read_curve(find_curve(CURVE))
    tilted = np.column_stack([curve.frequencies, curve.asd * np.where(curve.frequencies < 50, 2.5, 1)])
    np.savetxt(tmp_path / "tilted.txt", tilted)
    wrong = command("infer", event(), psd=[CURVE, str(tmp_path / "tilted.txt")])
    assert re.search(r"L1 has 0\.1\d times the noise power of tilted.txt from", wrong["reason"])
    assert command("predict", event(120), psd=[CURVE, CURVE])["check"] == "network"


def test_the_band_ends_where_a_curve_does_and_a_column_can_be_chosen(command, tmp_path):
    frequencies = np.arange(15, 400, 0.25)
    psd = read_curve(find_curve(CURVE)).at(frequencies) ** 2
    np.savetxt(tmp_path / "both.dat", np.column_stack([frequencies, psd, psd]), header="Freq H1 L1")
    summary = command("predict", event(), psd=[f"{tmp_path}/both.dat:{name}" for name in ("H1", "L1")])
    assert summary["segment"]["band"] == [20, 399.75] and holds(summary, "chirp_mass", 30)


@pytest.mark.parametrize(
    ("group", "value", "check"), [("simple", 0b101, "quality"), ("injections", 0b110, "hardware_injection")]
)
def test_gwoscs_masks_are_obeyed(command, tmp_path, group, value, check):
    with h5py.File(tmp_path / "masked.hdf5", "w") as file:
        file["meta/Detector"], file["strain/Strain"] = "H1", event()[0].values
        file["strain/Strain"].attrs.update(Xstart=START, Xspacing=1 / 1024)
        mask = "DQmask" if group == "simple" else "Injmask"
        file[f"quality/{group}/{mask}"] = np.where(np.arange(32) == 15, value | 120, 127)
        file[f"quality/{group}/{mask}"].attrs.update(Xstart=START, Xspacing=1)
    summary = command("predict", strain=[str(tmp_path / "masked.hdf5")])
    assert summary.get("check") == check and f"{START + 15} to {START + 16}" in summary["reason"]


def test_an_overruled_check_is_recorded_in_every_output(command, tmp_path, caplog):
    strains, psd = [replace(each, values=0.6 * each.values) for each in event()], [CURVE] * 2
    assert command("predict", strains, psd=psd, overrule=["glitch"])["check"] == "noise"
    summary, folder = command("infer", strains, psd=psd, overrule=["noise"]), tmp_path / "infer"
    assert (
        "parameters" in summary and summary["overruled"][0]["check"] == "noise" and "Overruled" in caplog.text
    )
    assert set(pd.read_csv(folder / "posterior.csv")["overruled"]) == {"noise"}
    assert bilby.read_in_result(str(folder / "result.hdf5")).label == "flex_overruled_noise"
    page = (folder / "report.html").read_text("utf-8")
    assert "Not verified" in page and "times the noise power" in page
    with pytest.raises(InputError, match="did you mean coherence"):
        Infer(event="GW150914", overrule=["coherance"])


@pytest.mark.parametrize(
    ("name", "source", "curve"),
    [
        ("mass_ratio", {"chirp_mass": 26.0, "mass_ratio": 0.065, "chi_1": 0.0, "snr": 25}, CURVE),
        ("luminosity_distance", {"chirp_mass": 70.0, "luminosity_distance": 20_000.0}, "ET_D"),
    ],
)
def test_a_default_bound_moves_for_infer_and_stops_predict(command, name, source, curve):
    settings = {"injection": Injection(noise=False, **source), "detectors": ["H1", "L1"], "psd": [curve] * 2}
    summary = command("infer", **settings)
    assert holds(summary, name, source[name]) and holds(summary, "chirp_mass", source["chirp_mass"])
    assert f"{name} now runs" in summary["notes"][0] and command("predict", **settings)["check"] == "bounds"


def test_a_bound_that_the_user_states_never_moves(command, tmp_path, rough):
    (tmp_path / "my.prior").write_text(
        "mass_ratio = UniformInComponentsMassRatio(0.125, 1, name='mass_ratio')"
    )
    source = Injection(chirp_mass=26.0, mass_ratio=0.055, chi_1=0.0, snr=40, noise=False)
    summary = command(
        "infer", injection=source, detectors=["H1"], prior=str(tmp_path / "my.prior"), flex=rough
    )
    assert (
        summary["check"] == "bounds"
        and "mass_ratio" in summary["reason"]
        and "0.125" in summary["prior"]["mass_ratio"]
    )


def test_a_source_near_the_lower_end_of_a_wide_prior_on_distance(command, tmp_path):
    (tmp_path / "my.prior").write_text("luminosity_distance = PowerLaw(2, 1, 1e5)")
    curve = read_curve(find_curve("aLIGO_early"))
    np.savetxt(tmp_path / "deaf.txt", np.column_stack([curve.frequencies, 10 * curve.asd]))
    settings = {"detectors": ["H1", "L1"], "gps": None, "prior": str(tmp_path / "my.prior")}
    settings["injection"] = Injection(luminosity_distance=40.0)
    summary = command("infer", psd=[str(tmp_path / "deaf.txt")] * 2, **settings)
    assert holds(summary, "luminosity_distance", 40)
    assert summary["parameters"]["luminosity_distance"]["upper"] < 70
    with pytest.raises(InputError, match="SNR above 512, which is the most"):
        command("infer", run_dir=str(tmp_path / "loud"), **settings)


def test_a_wide_prior_on_distance_is_kept_and_an_angle_is_summarised_on_its_circle(command, tmp_path):
    (tmp_path / "my.prior").write_text("luminosity_distance = PowerLaw(2, 1, 1e6)")
    source = Injection(luminosity_distance=700.0, ra=0.01, dec=0.3, noise=False)
    summary = command(
        "infer",
        injection=source,
        detectors=["H1", "L1", "V1"],
        psd=["aLIGO_early"] * 3,
        prior=str(tmp_path / "my.prior"),
        gps=GPS + 25_000,
    )
    assert (
        holds(summary, "luminosity_distance", 700)
        and summary["parameters"]["luminosity_distance"]["median"] < 950
    )
    lower, _, upper = summary["parameters"]["ra"].values()
    assert upper - lower < 1 and (lower < 0 or upper > 2 * np.pi)


def test_an_injection_goes_into_an_event_at_its_own_time(gwosc, tmp_path):
    settings = compose("infer", Infer, "event=GW170104", "injection=example", f"cache_dir={tmp_path}")
    assert load_event(settings).truth["geocent_time"] == EVENTS["GW170104"].gps


def test_an_injection_in_degrees_is_refused():
    with pytest.raises(InputError, match=r"injection\.theta_jn.*radians"):
        Injection(theta_jn=150)
