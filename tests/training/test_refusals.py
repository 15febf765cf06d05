"""A trained model refuses strain that shows itself to be unlike its training data, row by row."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from pycbc.noise import noise_from_psd
from pycbc.types import FrequencySeries

import gravibert
from gravibert.data.cache.placement import place
from gravibert.errors import InputError
from gravibert.physics import noise
from gravibert.physics.curves import find_curve
from gravibert.physics.waveforms import Binary
from gravibert.report.predictions import Predictions
from gravibert.settings import Evaluate, Logger
from gravibert.trained.scope.residuals import NoiseModel
from gravibert.training.evaluation import evaluate

ROWS = np.arange(6)
ticks = np.arange(4096)
RAW = "model.inception.whiten_below=null"  # as model=paper, which is too slow to train here


def failed(answers):
    """The check that refused each row, or an empty string. Exactly the refused rows lack numbers."""
    checks = [reason.partition(":")[0] for reason in answers["reason"]]
    for check, (_, numbers) in zip(checks, answers.select_dtypes("number").iterrows(), strict=True):
        assert numbers.isna().all() if check else numbers.iloc[:4].notna().all()
    return checks


def without_record(folder, path, **settings):
    """The checkpoint as gravibert 0.2 would have written it."""
    content = torch.load(folder / "best.ckpt", weights_only=True)
    content.pop("trained_on", None)
    torch.save(content | {"settings": content["settings"] | settings}, path)
    return path


class Case:
    """A model trained at SNR 30, and ways to make strain for it."""

    def __init__(self, model, dataset, protocol):
        self.model, self.dataset, self.name = model, dataset, protocol
        self.test = dataset(protocol, snr=30).open("test")
        self.strain, self.signal = self.test.batch(ROWS).strain.numpy(), self.test.signal(ROWS).numpy()
        self.lengths = self.test.waveforms.lengths[ROWS, None]

    def other(self, **changes):
        return self.dataset(self.name, **{"snr": 30} | changes).open("test").batch(ROWS).strain.numpy()

    def at_snr(self, series, snr):
        white = noise.whiten(torch.as_tensor(series), self.test.whitening)
        return series * snr / noise.optimal_snr(white)[..., None].numpy()

    def source(self, *binary):
        window, length = place("SEOBNRv4_opt", Binary(*binary), self.test.protocol)
        white = noise.white_noise((len(ROWS), 2049), np.random.default_rng(0))
        return (self.at_snr(window, 30) + noise.colour(white, self.test.whitening).numpy()) * (ticks < length)

    def glitch(self):
        times = (ticks - 0.6 * self.lengths) / 4096
        return self.strain + self.at_snr(np.exp(-((times / 0.01) ** 2)) * np.sin(2 * np.pi * 200 * times), 22)

    def filtered(self):
        return np.fft.irfft(np.fft.rfft(self.strain) * (np.arange(2049) < 900)) * (ticks < self.lengths)

    def moved(self):
        half_later = (ticks + self.lengths // 2) % self.lengths
        noise_alone = self.strain - self.signal
        return noise_alone + np.take_along_axis(self.signal, half_later, axis=1) * (ticks < self.lengths)


@pytest.fixture(
    scope="module", params=["fast-blind-new", "fast-blind-old", "compact-paper-new", "compact-paper-old"]
)
def case(request, trained, dataset, tmp_path_factory):
    model, protocol, age = request.param.split("-")
    path = trained(f"model={model}", f"protocol={protocol}", "snr=30")
    if age == "old":
        path = without_record(path, tmp_path_factory.mktemp("old") / "old.ckpt")
    return Case(gravibert.load(path), dataset, protocol)


KINDS = {
    "quieter": (lambda case: case.other(snr=10), "snr"),
    "louder": (lambda case: case.other(snr=42), "snr"),
    "noise alone": (lambda case: case.strain - case.signal, "signal"),
    "another curve": (lambda case: case.other(detector="AdV"), "noise"),
    "more noise": (lambda case: 1.2 * case.strain - 0.2 * case.signal, "noise"),
    "no noise": (lambda case: case.signal, "noise"),
    "scaled": (lambda case: 0.8 * case.strain, "noise"),
    "filtered": (Case.filtered, "noise"),
    "glitch": (Case.glitch, "glitch"),
    "moved": (Case.moved, "placement"),
    "heavy": (lambda case: case.source(240, 220, 0, 0), "masses"),
    "light": (lambda case: case.source(24, 20, 0, 0), "masses"),
    "NaN": (lambda case: np.where(ticks == 9, np.nan, case.strain), "strain"),
    "infinite": (lambda case: np.where(ticks == 9, np.inf, case.strain), "strain"),
    "whitened": (lambda case: 1e22 * case.strain, "strain"),
    "zeros": (lambda case: 0 * case.strain, "strain"),
}


def test_each_kind_is_refused_by_its_cause_and_the_other_rows_are_answered(case):
    answers = case.model.predict(np.vstack([case.strain, *(make(case)[:3] for make, _ in KINDS.values())]), 0)
    checks = failed(answers)
    assert checks[:6] == [""] * 6
    found = {kind: checks[6 + 3 * index :][:3] for index, kind in enumerate(KINDS)}
    assert found == {kind: [check] * 3 for kind, (_, check) in KINDS.items()}
    pd.testing.assert_frame_equal(answers[:6], case.model.predict(case.strain, 0), rtol=0.02, atol=0.01)


def test_at_most_one_percent_in_range_is_refused(case):
    strain = case.test.batch(ROWS.repeat(50), np.random.default_rng(0)).strain
    assert (case.model.predict(strain, passes=0)["reason"] != "").mean() <= 0.01


def test_an_overruled_check_is_recorded_and_the_others_still_hold(case):
    strain = np.stack([case.strain[0], case.other(snr=20)[0], case.signal[0]])
    answers = case.model.predict(strain, passes=0, overrule=["snr"])
    assert failed(answers) == ["", "", "noise"] and answers.attrs["overrule"] == ["snr"]
    assert answers["overruled"][0] == "" and answers["overruled"][1].endswith("trained at SNR 30")
    with pytest.raises(InputError, match="did you mean snr"):
        case.model.predict(strain, overrule=["SNRs"])


def test_a_bad_row_leaves_the_others_their_draws_of_dropout(trained, dataset):
    model, strain = gravibert.load(trained()), dataset().open("test").batch(ROWS).strain.numpy()
    answers = model.predict(strain, passes=3)
    strain[0], strain[1, 3000:] = np.nan, 0
    spoilt = model.predict(strain, passes=3)
    assert "NaN" in spoilt["reason"][0] and "without padding" in spoilt["reason"][1]
    pd.testing.assert_frame_equal(spoilt[2:], answers[2:])


def test_noise_from_pycbc_is_in_range(trained, dataset):
    data = dataset()
    frequencies = np.arange(8 * 2048 + 1) / 8
    psd = FrequencySeries(data.curve.at(frequencies.clip(min=20)) ** 2 * (frequencies >= 20), delta_f=1 / 8)
    windows = noise_from_psd(60 * 4096, 1 / 4096, psd, seed=1).numpy().reshape(60, 4096)
    strain = windows + data.open("test").signal(ROWS.repeat(10)).numpy()
    assert failed(gravibert.load(trained()).predict(strain, passes=0)) == [""] * 60


def test_a_network_of_raw_strain_refuses_power_below_the_highpass_and_carries_its_curve(
    trained, dataset, tmp_path, caplog
):
    curve = shutil.copy(find_curve("ET_D"), tmp_path / "curve.txt")
    folder = trained(RAW, f"detector={curve}")
    strain = dataset(detector="ET_D").open("test").batch(ROWS[:3]).strain.numpy()
    strain[1] += 3e-23 * np.sin(2 * np.pi * 8 * ticks / 4096)
    strain[2] *= 2
    old = without_record(folder, tmp_path / "old.ckpt")
    assert failed(gravibert.load(old).predict(strain, passes=0)) == ["", "noise", "noise"]
    curve.unlink()
    answers = gravibert.load(folder).predict(strain, passes=0)
    assert failed(answers) == ["", "noise", "noise"] and "below 20 Hz" in answers["reason"][1]
    assert "noise" in gravibert.load(old).predict(strain, passes=0).attrs["unchecked"]
    assert "cannot be checked" in caplog.text


def test_an_old_checkpoint_whose_curve_is_gone_is_checked_by_its_own_whitening(trained, dataset, tmp_path):
    model = gravibert.load(without_record(trained(), tmp_path / "old.ckpt", detector="gone.txt"))
    assert failed(model.predict(dataset().open("test").batch(ROWS).strain, 0)) == [""] * 6
    assert failed(model.predict(dataset(snr=30).open("test").batch(ROWS).strain, 0)) == ["snr"] * 6
    assert failed(model.predict(dataset(detector="AdV").open("test").batch(ROWS).strain, 0)) == ["noise"] * 6


@pytest.mark.parametrize("model", ["compact", "fast"])
def test_a_version_1_checkpoint_gets_the_checks(model):
    (folder,) = (Path(__file__).parents[1] / "formats/v1/runs").glob(f"scratch-{model}-*")
    example = Predictions.read(folder / "predictions.h5").example
    strain, signal = example["strain"].to_numpy(), example["signal"].to_numpy()
    answers = gravibert.load(folder).predict([strain, strain + signal, strain - signal, 3 * strain])
    assert failed(answers) == ["", "snr", "signal", "noise"]


def test_evaluate_scores_out_of_range(trained, cache_dir, tmp_path):
    settings = Evaluate(
        mc_passes=2, logger=Logger("disabled"), runs_dir=str(tmp_path), checkpoint=str(trained())
    )
    folder = evaluate(replace(settings, detector="AdV", snr=40, cache_dir=str(cache_dir)))
    estimate = Predictions.read(folder / "predictions.h5").estimate
    assert "reason" not in estimate and estimate.notna().all(axis=None)


@pytest.mark.parametrize("length", [700, 4096])
def test_the_expected_power_of_cut_off_noise_is_that_of_simulations(dataset, length):
    data = dataset("paper", detector="aLIGO_early")
    model = NoiseModel(data.settings.protocol, data.whitening)
    strain = noise.colour(noise.white_noise((2000, 2049), np.random.default_rng(0)), data.whitening)
    strain[:, length:] = 0
    power = model.band_power(noise.whiten(strain, data.whitening)).mean(axis=0)
    np.testing.assert_allclose(model.expected[length], power, rtol=0.07)
