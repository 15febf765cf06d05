"""The shipped network, its refusals, and the command."""

import json
import re
from dataclasses import replace

import bilby
import numpy as np
import pandas as pd
import pytest
from bilby.core.prior import Uniform
from gwpy.timeseries import TimeSeries

import gravibert
from gravibert.cli import compose
from gravibert.data.segment import Layout
from gravibert.errors import GravibertError, InputError
from gravibert.events import run
from gravibert.events.analysis import analyse
from gravibert.events.guess import guess_posterior
from gravibert.events.injection import add_noise, add_signal, design_curve, silent_segment
from gravibert.events.prediction import predict
from gravibert.events.priors.defaults import event_priors
from gravibert.events.settings import Injection, Predict
from gravibert.flex.settings import Settings
from gravibert.likelihood.aligned import Projector
from gravibert.physics.curves import find_curve
from gravibert.trained.amortised import SHIPPED
from tests.strain import merger_in_white_noise

pytestmark = pytest.mark.usefixtures("without_corner_plots")

GPS = 1e9
NOISE = add_noise(
    silent_segment(["H1", "L1"], [design_curve("H1")] * 2, Layout(GPS)), np.random.default_rng(0)
)


def with_merger(snr=20, late=0.0, **changes):
    return add_signal(Projector(NOISE, "IMRPhenomD", 8), Injection(**changes).source(GPS + late), snr)[0]


def with_blip(segment, snr, late=0.0):
    """A broad burst in Hanford alone."""
    shape = np.exp(-(np.log(segment.frequencies / 90) ** 2) - 2j * np.pi * segment.frequencies * (2 + late))
    blip = np.array([shape, 0 * shape])
    return replace(segment, strain=segment.strain + blip * snr / segment.optimal_snr(blip))


def test_the_checkpoint_is_small_and_comes_from_the_committed_experiment(network, configure):
    settings = configure("+experiment=posterior_lvk")
    assert SHIPPED.stat().st_size < 10**7 and network.checkpoint.model == settings.model
    assert type(settings.optim)(**network.checkpoint.settings["optim"]) == settings.optim


@pytest.mark.parametrize(("detectors", "chirp_mass"), [("H1 L1", 26), ("H1 L1 V1", 35), ("L1", 80)])
def test_it_agrees_with_flex_whose_design_it_shortens_and_whose_posterior_it_keeps(
    network, simulate, quick, detectors, chirp_mass
):
    event = simulate(detectors, chirp_mass=chirp_mass, snr=16)
    first, settings = predict(event.segment, network).samples, replace(quick, samples=1500)
    warm, cold = (
        analyse(event.segment, event.priors, settings=settings, network=each) for each in (network, None)
    )
    assert warm.warm and not cold.warm and warm.reason is None
    assert warm.flex.cycles[0].training_points < 0.85 * cold.flex.cycles[0].training_points
    assert warm.flex.posterior.log_evidence == pytest.approx(cold.flex.posterior.log_evidence, abs=0.15)
    for name in "chirp_mass", "mass_ratio", "chi_eff", "luminosity_distance", "geocent_time":
        ours, started, exact = (
            each[name].quantile([0.05, 0.5, 0.95]).to_numpy() for each in (first, warm.samples, cold.samples)
        )
        assert np.abs(ours - exact).max() < 0.35 * np.ptp(exact), name
        assert np.abs(started - exact).max() < 0.12 * np.ptp(exact), name


def test_a_network_that_is_wrong_does_not_mislead_flex(network, quick, monkeypatch):
    wrong = guess_posterior(with_merger(chirp_mass=70), network, 2000, 0)
    monkeypatch.setattr("gravibert.events.analysis.network_findings", lambda *_: [])
    monkeypatch.setattr("gravibert.events.analysis.guess_posterior", lambda *_: wrong)
    guarded = replace(quick, scouts=Settings.scouts, max_missed_mass=Settings.max_missed_mass)
    analysis = analyse(with_merger(chirp_mass=30), event_priors(GPS), settings=guarded, network=network)
    assert analysis.warm and analysis.reason is None
    assert analysis.samples["chirp_mass"].median() == pytest.approx(30, abs=1.5)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: NOISE, "no signal"),
        (lambda: with_merger(chirp_mass=9), "a lighter binary"),
        (lambda: with_merger(chirp_mass=12.5, snr=30), "a lighter binary"),
        (lambda: with_merger(chirp_mass=220, snr=35), "maximum chirp_mass"),
        (lambda: with_merger(snr=70), "above 40"),
        (lambda: with_merger(late=0.85, snr=35), r"gps \+0.8\d s"),
        (lambda: with_blip(NOISE, 14), "H1 holds a glitch"),
        (lambda: with_blip(NOISE, 25).of([0]), "H1 holds a glitch"),
        (lambda: with_blip(NOISE, 300), "H1 holds a glitch"),
        (lambda: with_blip(with_merger(), 12, late=-0.06), "H1 holds a glitch"),
        (
            lambda: replace(NOISE, strain=np.array([NOISE.strain[0], with_merger(30).strain[1]])),
            "should have seen",
        ),
    ],
)
def test_it_gives_a_reason_in_place_of_numbers(network, make, cause):
    answer = predict(make(), network)
    assert answer.samples is None and re.search(cause, answer.reason), answer.reason


def test_it_answers_without_noise_and_says_when_one_detector_is_alone(network):
    silent = replace(NOISE, strain=with_merger().strain - NOISE.strain)
    both, one = predict(silent, network), predict(silent.of([1]), network)
    assert both.snr == pytest.approx(20, rel=0.1) and not both.notes and "only L1" in one.notes[0]


def test_a_chirp_in_one_detector_that_a_peak_of_noise_in_the_other_excuses_gets_a_note(network):
    """L1's noise reaches an SNR of 3.3 here, as a source near its blind spot would."""
    answer = predict(replace(NOISE, strain=np.array([with_merger(30).strain[0], NOISE.strain[1]])), network)
    assert "only H1 clearly sees" in answer.notes[0]


def test_another_prior_starts_cold(network, quick):
    priors = event_priors(GPS) | {"geocent_time": Uniform(GPS + 0.6, GPS + 0.8)}
    segment = replace(
        NOISE,
        strain=with_merger().strain + with_merger(late=0.7, snr=14, chirp_mass=60).strain - NOISE.strain,
    )
    analysis = analyse(segment, priors, settings=quick, network=network)
    assert not analysis.warm and analysis.samples["chirp_mass"].median() > 45


def test_files_of_one_name_are_told_apart_by_their_order(tmp_path):
    for detector, name in ("H1", "aLIGO_mid"), ("L1", "aLIGO_late"):
        (tmp_path / detector).mkdir()
        (tmp_path / detector / "asd.txt").write_bytes(find_curve(name).read_bytes())
    curves = [str(tmp_path / detector / "asd.txt") for detector in ("H1", "L1")]
    settings = Predict(
        gps=GPS,
        detectors=["H1", "L1"],
        injection=Injection(snr=20),
        psd=curves,
        run_dir=str(tmp_path / "run"),
    )
    run.predict(settings)
    with pytest.raises(InputError, match="other settings"):
        run.predict(replace(settings, psd=curves[::-1]))


def test_the_command_leaves_files_that_agree(shell, tmp_path):
    done = shell("predict", "injection=example", "detectors=[L1,H1]", "samples=600", "run_dir=run")
    assert done.returncode == 0 and "chirp_mass" in done.stdout, done.stderr
    summary, samples = (
        json.loads((tmp_path / "run/summary.json").read_bytes()),
        pd.read_csv(tmp_path / "run/posterior.csv"),
    )
    assert len(samples) == 600 and samples["mass_1"].median() == pytest.approx(
        summary["parameters"]["mass_1"]["median"]
    )
    assert samples["geocent_time"].median() == pytest.approx(summary["gps"], abs=0.03)
    pd.testing.assert_frame_equal(
        bilby.read_in_result(str(tmp_path / "run/result.hdf5")).posterior[samples.columns], samples
    )
    assert str(tmp_path).encode() not in (tmp_path / "run/result.hdf5").read_bytes()
    assert "not verified" in (tmp_path / "run/report.html").read_text("utf-8")


def test_without_an_answer_no_file_holds_numbers(tmp_path):
    settings = compose(
        "predict", Predict, "injection=example", "injection.snr=2", "detectors=[H1]", f"run_dir={tmp_path}"
    )
    with pytest.raises(GravibertError, match="no answer: no signal"):
        run.predict(settings)
    summary = json.loads((tmp_path / "summary.json").read_bytes())
    assert "no signal" in summary["reason"] and "parameters" not in summary
    assert {path.name for path in tmp_path.glob("[!.]*")} == {"config.yaml", "report.html", "summary.json"}


@pytest.fixture(scope="module")
def series():
    return merger_in_white_noise(GPS - 16, GPS)


def test_the_same_data_give_the_same_answer_in_every_form(series, tmp_path):
    def interval(samples):
        return samples["chirp_mass"].quantile([0.05, 0.5, 0.95]).tolist()

    def from_files(suffix, each_series):
        paths = [tmp_path / f"{each.name[:2]}{suffix}" for each in each_series]
        for each, path in zip(each_series, paths, strict=True):
            each.write(str(path))
        summary = run.predict(Predict(strain=[str(path) for path in paths], gps=GPS, runs_dir=str(tmp_path)))
        return list(summary["parameters"]["chirp_mass"].values())

    expected = interval(gravibert.predict_event(series, GPS).samples)
    assert expected[0] < 31 < expected[2]
    from_pycbc = {each.name[:2]: each.to_pycbc() for each in reversed(series)}
    assert interval(gravibert.predict_event(from_pycbc, GPS).samples) == expected
    assert from_files(".txt", series[::-1]) == pytest.approx(expected)
    assert from_files(".gwf", series) == pytest.approx(expected)
    assert from_files(".hdf5", [each.astype("float32") for each in series]) == pytest.approx(
        expected, rel=1e-4
    )
    assert from_files(".h5", [series[0].resample(2048), series[1]]) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda both: [both[0], both[0]], "H1 is given twice"),
        (lambda both: [each.to_pycbc() for each in both], "does not say which detector"),
        (lambda both: {"L1": both[0]}, "holds H1, not L1"),
        (lambda both: {"K1": both[0].to_pycbc()}, "not K1"),
        (lambda both: [each.value for each in both], "not a TimeSeries"),
        (lambda both: [both[0].crop(GPS - 5, GPS + 5)], "too little data"),
        (lambda both: [both[0].crop(GPS + 1)], "does not include gps"),
        (lambda both: [both[0].resample(256)], "512 samples a second"),
        (lambda both: both[0], "list or dict"),
    ],
)
def test_unusable_series_are_refused_by_cause(series, spoil, cause):
    with pytest.raises(InputError, match=cause):
        gravibert.predict_event(spoil(series), GPS)


def read(folder):
    paths = sorted(folder.glob("*.hdf5"))
    return {
        path.name[2:4]: TimeSeries.read(path, format="hdf5.gwosc" if "LOSC" in path.name else "hdf5")
        for path in paths
    }


def test_real_data(open_data):
    catalogue = json.loads((open_data / "events/catalogue.json").read_bytes())
    first, light = (
        gravibert.predict_event(read(open_data / "events" / name), catalogue[name]["gps"])
        for name in ("GW150914", "GW151226")
    )
    lower, upper = first.samples["chirp_mass"].quantile([0.05, 0.95])
    assert lower < catalogue["GW150914"]["chirp_mass_det"][1] < upper < lower + 4
    assert "a lighter binary" in light.reason
    for folder in (open_data / "noise").iterdir():
        noise = read(folder)
        assert "no signal" in gravibert.predict_event(noise, noise["H1"].t0.value + 20).reason
