"""A user's own labelled HDF5 file."""

import h5py
import numpy as np
import pytest
import torch

import gravibert
from gravibert.cli import compose
from gravibert.errors import InputError
from gravibert.physics import noise
from gravibert.report.run import read_metrics
from gravibert.settings import Evaluate
from gravibert.training.evaluation import evaluate
from gravibert.training.plan import data_set


def bursts(count=400, seed=0):
    """Sine-Gaussians in white noise, half a second at 1024 Hz."""
    rng, time = np.random.default_rng(seed), np.arange(512) / 1024 - 0.25
    pitch, height = rng.uniform(60, 120, count), rng.uniform(2, 6, count)
    clean = height[:, None] * np.cos(2 * np.pi * pitch[:, None] * time) * np.exp(-((time / 0.02) ** 2))
    return {"strain": clean + rng.normal(size=clean.shape), "clean": clean, "pitch": pitch, "height": height}


@pytest.fixture
def saved(tmp_path_factory):
    def save(arrays, name="mine.h5"):
        path = tmp_path_factory.mktemp("data") / name
        with h5py.File(path, "w") as file:
            file.update({key: value for key, value in arrays.items() if value is not None})
            file.attrs["sample_rate"] = 1024
        return path

    return save


def test_it_is_pretrained_on_learned_evaluated_and_predicted(run, saved, tmp_path):
    path, other = saved(bursts()), bursts(50, seed=1)
    settings = f"dataset={path}", "targets=[pitch,height]", "optim.batch_size=32", "optim.lr=3e-3"
    folder = run(*settings, "pretrain_steps=2", "optim.steps=150", "optim.validations=3")
    test = read_metrics(folder)["test"]
    assert test["signals"] == 40 and min(test["r2"].values()) > 0.5

    def scored(*overrides):
        common = f"checkpoint={folder}", f"runs_dir={tmp_path}", "logger=none", "mc_passes=3"
        return read_metrics(evaluate(compose("evaluate", Evaluate, *common, *overrides)))["test"]

    assert scored() == test and scored(f"dataset={saved(other)}")["signals"] == 50
    grown = saved({name: np.concatenate([other[name][:5], each]) for name, each in bursts().items()})
    assert scored(f"dataset={grown}")["signals"] == 5 + 40
    with pytest.raises(InputError, match="takes 512 samples"):
        scored(f"dataset={saved(other | {'strain': other['strain'][:, :256], 'clean': None})}")
    with pytest.raises(InputError, match=r"trained on .* rows of this test set"):
        run(*settings, f"pretrained={folder}", "protocol.seed=1")
    other["strain"][3] *= 1e-21
    answers = gravibert.load(folder).predict(other["strain"], passes=0)
    assert list(answers.index[answers["reason"] != ""]) == [3] and "units" in answers["reason"][3]
    assert (answers["pitch"] - other["pitch"]).abs().mean() < 8


@pytest.mark.parametrize("choice", ["model=fast", "task=denoise"])
def test_what_needs_clean_signals_gets_them_or_says_so(run, saved, choice):
    assert read_metrics(run(f"dataset={saved(bursts(40))}", "targets=pitch", choice))["steps"] == 4
    with pytest.raises(InputError, match="array `clean`"):
        run(f"dataset={saved(bursts(40) | {'clean': None})}", "targets=pitch", choice)


def test_the_parts_share_no_row_and_the_noise_comes_out_white(configure, saved):
    red = 1e-22 * np.random.default_rng(0).normal(size=(400, 512)).cumsum(axis=1)
    dataset = data_set(configure(f"dataset={saved({'strain': red, 'row': np.arange(400)})}", "targets=row"))
    rows = torch.cat([dataset.open(part).parameters[:, 0] for part in dataset.counts])
    assert sorted(rows.tolist()) == list(range(400))
    white = noise.whiten(dataset.open("test").strain, dataset.open("train").whitening)
    assert [band.abs().square().mean() for band in white[:, 10:-1].chunk(3, 1)] == pytest.approx([2] * 3, 0.2)


def with_nan(values, row):
    values[row] = np.nan
    return values


GOOD = bursts(40)
FAULTS = {
    "no array 'strain'; did you mean Strain": {"strain": None, "Strain": GOOD["strain"]},
    "no array 'pitch'; it holds clean, height, strain": {"pitch": None},
    r"strain must have shape \(n, samples\), not \(40, 1, 512\)": {"strain": GOOD["strain"][:, None]},
    "multiple of 256": {"strain": GOOD["strain"][:, :500]},
    "has 10 rows": {name: each[:10] for name, each in GOOD.items()},
    r"pitch has shape \(39,\), and not \(40,\)": {"pitch": GOOD["pitch"][1:]},
    "strain holds NaN or infinity in row 7": {"strain": with_nan(GOOD["strain"].copy(), (7, 3))},
    "pitch holds NaN or infinity in row 2 and 1 more": {"pitch": with_nan(GOOD["pitch"].copy(), [2, 5])},
    "all zeros in row 0": {"strain": 1e-50 * GOOD["strain"]},
    "pitch must hold real numbers": {"pitch": np.array([b"high"] * 40)},
    "pitch is the same in every row": {"pitch": np.ones(40)},
    "pitch does not fit single precision": {"pitch": 1e9 + GOOD["pitch"]},
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_fault_in_the_file_is_named(run, saved, tmp_path, cause):
    with pytest.raises(InputError, match=f"mine.h5.*{cause}"):
        run(f"dataset={saved(GOOD | FAULTS[cause])}", "targets=pitch")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("", "say which arrays"),
        ("targets=[pitch,pitch_std]", "cannot be named 'pitch_std'"),
        ("targets=pitch snr=20", "snr has no effect"),
        ("targets=pitch floor=true", "floor needs"),
        ("targets=pitch model=paper", "reads raw strain"),
        ("targets=pitch dataset=absent.h5", "there is no data set"),
    ],
)
def test_a_setting_that_does_not_suit_the_file_is_named(run, saved, tmp_path, overrides, cause):
    with pytest.raises(InputError, match=cause):
        run(f"dataset={saved(GOOD)}", *overrides.split())
    assert not list(tmp_path.iterdir())
