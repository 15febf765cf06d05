import numpy as np
import pandas as pd
import pytest
import torch
from pycbc.filter import matched_filter, overlap_cplx
from pycbc.psd import from_txt
from pycbc.types import TimeSeries
from scipy.special import i0e, softmax

from gravibert.data import floor
from gravibert.errors import InputError
from gravibert.physics.curves import find_curve
from gravibert.physics.padding import unpadded_lengths
from gravibert.report.predictions import Predictions
from gravibert.report.scores import scores
from gravibert.settings import Protocol
from gravibert.training import floor as cache

PSD = from_txt(str(find_curve("ET_B")), 2049, 1.0, 15.0, is_asd_file=True)


def series(strain):
    return TimeSeries(strain.double().numpy(), delta_t=1 / 4096)


def dense(posteriors, shape):
    weights = np.zeros(shape)
    for index, rows, values in posteriors:
        weights[index, rows] = values
    return weights


@pytest.mark.parametrize("snr", [5.0, 10.0, 30.0])
def test_the_blind_posterior_is_a_direct_sum_over_pycbcs_matched_filter(dataset, monkeypatch, snr):
    monkeypatch.setattr(floor, "_FAMILY", 16)
    data = dataset(snr=snr)
    training, strain = data.open("train"), data.open("test").batch(np.arange(3)).strain
    clean, lags = training.clean(np.arange(48)), np.arange(-409, 410)
    z = [[matched_filter(series(h), series(d), PSD, 20.0).numpy()[lags] for h in clean] for d in strain]
    x = snr * np.abs(z)
    expected = softmax(x + np.log(i0e(x)), axis=(1, 2)).sum(axis=2)
    ours = dense(floor._any_time_and_phase(floor.PriorBank([training]), strain), expected.shape)
    np.testing.assert_allclose(ours, expected, atol=0.02)
    values, order = training.parameters[:, 0].sort()
    medians = values[(expected[:, order].cumsum(axis=1) < 0.5).sum(axis=1)]
    assert torch.equal(floor.posterior_medians(data, strain)[0, :, 0], medians)


def test_the_paper_posterior_weighs_the_templates_of_that_length(dataset, monkeypatch):
    data = dataset("paper", snr=4.0)
    parts = [data.open(part) for part in ("train", "val", "test")]
    clean = torch.cat([part.clean(np.arange(len(part))) for part in parts])
    bank, strain = floor.PriorBank(parts), parts[2].batch(np.arange(6)).strain
    ln_l = [
        [overlap_cplx(series(h), series(d), PSD, 20.0, normalized=False).real for h in clean] for d in strain
    ]
    bank.lengths //= 512  # so that several of these few templates share a length
    monkeypatch.setattr(floor, "unpadded_lengths", lambda strain: unpadded_lengths(strain) // 512)
    alike = bank.lengths == unpadded_lengths(strain).numpy()[:, None] // 512
    expected = softmax(np.where(alike, ln_l, -np.inf), axis=1)
    np.testing.assert_allclose(dense(floor._known_length(bank, strain), expected.shape), expected, atol=0.01)


def test_a_continuous_priors_bank_lacks_the_test_signals():
    assert floor.bank_parts(Protocol()) == ("train",)
    with pytest.raises(InputError, match="needs the grid"):
        floor.bank_parts(Protocol("paper", "prior"))


def test_the_floor_is_computed_once(dataset, monkeypatch):
    first = cache.cached_medians(dataset(snr=11.0), 4)
    monkeypatch.setattr(cache, "posterior_medians", lambda *_: torch.zeros(3, 4, 4))
    np.testing.assert_array_equal(cache.cached_medians(dataset(snr=11.0), 4), first)
    assert not cache.cached_medians(dataset(snr=11.0, detector="AdV"), 4).any()


def test_scores_of_gaussian_errors_have_their_closed_forms():
    rng, count = np.random.default_rng(0), 40_000
    truth = pd.DataFrame({"x": 5 + 1e-3 * rng.normal(size=count)})
    estimate = pd.DataFrame({"x": truth["x"] + 5e-4 * rng.normal(size=count), "x_std": 5e-4})
    medians = (truth.to_numpy() + 2.5e-4 * rng.normal(size=(3, count, 1)))[:, :10_000]
    test = {
        k: v["x"]
        for k, v in scores(Predictions(truth, estimate, truth, medians)).items()
        if isinstance(v, dict)
    }
    mean, spread = (2 / np.pi) ** 0.5, (1 - 2 / np.pi) ** 0.5  # of |N(0, 1)|
    expected = {
        "mae": 5e-4 * mean,
        "r2": 0.75,
        "coverage_68": 0.68,
        "coverage_90": 0.9,
        "floor": 2.5e-4 * mean,
    }
    expected |= {
        "floor_error": 2.5e-6 * spread,
        "floor_ratio": 2,
        "floor_ratio_error": 0.02 * 2**0.5 * spread / mean,
    }
    assert {key: test[key] for key in expected} == pytest.approx(expected, rel=0.03)
