"""Files that released code wrote. Every later release must open them, so never make them anew."""

import json
import shutil
from pathlib import Path

import bilby
import h5py
import numpy as np
import pandas as pd
import pytest
import torch
import yaml

import gravibert
from gravibert.cli import compose
from gravibert.errors import GravibertError, InputError
from gravibert.events.gwosc.opendata import fetch_event
from gravibert.events.inputs import load_event
from gravibert.events.parametrisation import parametrise
from gravibert.events.run import infer, predict
from gravibert.events.settings import Infer, Predict
from gravibert.flex import Surrogate, run
from gravibert.paper.publishing import publish
from gravibert.paper.results import SavedResults
from gravibert.report.predictions import Predictions
from gravibert.report.run import read_metrics
from gravibert.settings import Logger, Tables
from gravibert.storage.files import read_stamped
from gravibert.trained.checkpoint import read_checkpoint
from gravibert.training.fit import train
from gravibert.training.floor import cached_medians
from gravibert.training.plan import plan_training

ROOT = Path(__file__).parents[2]
COMMON = """protocol.count=20 protocol.mass_min=60 protocol.samples=512 protocol.time_shift=0.02 floor=true
    mc_passes=2 optim.steps=2 optim.batch_size=4 model.width=4 model.heads=1 model.layers=1
    model.feedforward=4 model.head_widths=[4] logger=none trainer.precision=float32 trainer=cpu"""
MODELS = {
    "compact": """model.inception.stem_channels=2 model.inception.branch_channels=[1] model.dropout=0
        model.inception.bottleneck=1 model.inception.kernels=[3]""",
    "fast": "model=fast model.matched.templates=2 model.matched.components=2 model.matched.bands=2",
}
EVENT = """injection=example injection.snr=14 detectors=[H1] flex.samples=100 flex.check_samples=100
    flex.design.prior_calls=100 flex.design.calls=500 flex.scouts=0 flex.training.width=8
    flex.training.blocks=1 flex.min_ess_fraction=0.01 flex.max_missed_mass=0.9"""
FIRST_ANSWER = "checkpoint=posterior.ckpt injection=example injection.snr=5 detectors=[H1]"


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parent / "v1", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def only(pattern):
    (path,) = Path().glob(pattern)
    return path


@pytest.mark.parametrize("model", MODELS)
def test_the_same_command_finds_its_run_and_cache_and_the_model_answers_as_it_did(configure, model):
    plan = plan_training(configure(*COMMON.split(), *MODELS[model].split()))
    assert plan.finished and not plan.dataset.store.missing(plan.dataset.counts)
    saved, strain = (
        Predictions.read(plan.folder / "predictions.h5"),
        plan.dataset.open("test").batch(np.arange(2)).strain,
    )
    answers = gravibert.load(plan.folder, "cpu", "float32").predict(strain)
    assert (answers.pop("reason") == "").all()
    pd.testing.assert_frame_equal(answers, saved.estimate, rtol=1e-3)
    np.testing.assert_array_equal(cached_medians(plan.dataset, 2), saved.floor)


@pytest.mark.parametrize("model", MODELS)
def test_an_unfinished_run_resumes(configure, model):
    folder = only(f"runs/scratch-{model}-*")
    before = read_metrics(folder)["history"]
    last = torch.load(folder / "last.ckpt", weights_only=True)
    last["callbacks"]["Schedule"]["fraction"] = 0.5
    torch.save(last, folder / "last.ckpt")
    (folder / "metrics.json").unlink()
    assert train(configure(*COMMON.split(), *MODELS[model].split())) == folder
    assert read_metrics(folder)["history"][:-1] == before and read_metrics(folder)["steps"] == 3


def test_an_events_files_open():
    folder = only("runs/event-*")
    assert read_stamped(folder / "summary.json", "event-summary")["converged"]
    samples, surrogate = (
        bilby.read_in_result(str(folder / "result.hdf5")).posterior,
        Surrogate.load(folder / "surrogate.npz"),
    )
    assert np.median(surrogate(samples[surrogate.names].to_numpy())) > 50


def test_an_earlier_methods_answer_is_neither_handed_back_nor_touched():
    folder = only("runs/event-*")
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with pytest.raises(InputError, match="another version of gravibert"):
        infer(compose("infer", Infer, *EVENT.split(), f"run_dir={folder}"))
    assert infer(compose("infer", Infer, *EVENT.split()))["settings"]["method"] > 1
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_flex_goes_on_from_its_checkpoint(caplog):
    settings = compose("infer", Infer, *EVENT.split())
    event = load_event(settings)
    model = parametrise(event.segment, event.priors, "IMRPhenomD", "all", np.random.default_rng(0))
    with caplog.at_level("INFO", "gravibert"):
        posterior = run(model.problem, settings.flex, checkpoint=Path("flex-checkpoint.npz")).posterior
    masses = posterior.equally_weighted(model.rng)["chirp_mass"]
    assert "Resuming with" in caplog.text and 27 < np.median(masses) < 34


def test_results_make_tables():
    folder = publish(
        Tables("results", str(ROOT / "experiments/published.yaml"), "tables", Logger("disabled"))
    )
    cell = (
        pd.read_csv(folder / "tables.csv")
        .set_index(["table", "row", "column"])
        .loc["2a", "large, mass_1", "MAE, SNR 10"]
    )
    assert float(cell["value"]) == pytest.approx(
        read_metrics(only("runs/scratch-compact-*"))["test"]["mae"]["mass_1"]
    )


def from_the_future(path):
    newer = {"format_version": 2, "gravibert_version": "9.0"}
    if path.suffix == ".h5":
        with h5py.File(path, "r+") as file:
            file.attrs.update(newer)
    elif path.suffix == ".ckpt":
        torch.save(torch.load(path, weights_only=True) | newer, path)
    elif path.suffix == ".npz":
        arrays = dict(np.load(path))
        np.savez(path, **arrays | {"header": json.dumps(json.loads(str(arrays["header"])) | newer)})
    else:
        load = json.loads if path.suffix == ".json" else yaml.safe_load
        path.write_text(json.dumps(load(path.read_text()) | newer))


def truncated(path):
    path.write_bytes(path.read_bytes()[:30])


@pytest.mark.parametrize(("spoil", "cause"), [(from_the_future, "newer gravibert 9.0"), (truncated, "")])
@pytest.mark.parametrize(
    ("pattern", "read"),
    [
        ("runs/scratch-fast-*/best.ckpt", lambda path, plan: read_checkpoint(path)),
        ("runs/scratch-fast-*/config.yaml", lambda path, plan: plan()),
        ("runs/scratch-fast-*/metrics.json", lambda path, plan: read_metrics(path.parent)),
        ("runs/scratch-fast-*/predictions.h5", lambda path, plan: Predictions.read(path)),
        ("cache/*/*/val-000.h5", lambda path, plan: plan().dataset.open("val")),
        ("cache/*/*/floor-*.h5", lambda path, plan: cached_medians(plan().dataset, 2)),
        ("runs/event-*/surrogate.npz", lambda path, plan: Surrogate.load(path)),
        ("runs/event-*/summary.json", lambda path, plan: read_stamped(path, "event-summary")),
        ("cache/gwosc/*/event.json", lambda path, plan: fetch_event("GW150914", "cache")),
        ("results/scale.json", lambda path, plan: SavedResults(path.parent)),
    ],
)
def test_a_newer_or_truncated_file_is_named(configure, gwosc, pattern, read, spoil, cause):
    spoil(path := only(pattern))
    with pytest.raises(InputError, match=f"{path.name}.*{cause}"):
        read(path, lambda: plan_training(configure(*COMMON.split(), *MODELS["fast"].split())))


def test_a_posterior_network_finds_the_signal_that_it_found():
    settings = compose("predict", Predict, *FIRST_ANSWER.split())
    folder = only("runs/predict-*")
    before = json.loads((folder / "summary.json").read_bytes())
    shutil.rmtree(folder)
    with pytest.raises(GravibertError, match="no signal"):
        predict(settings)
    assert json.loads(only("runs/predict-*/summary.json").read_bytes())["snr"] == pytest.approx(
        before["snr"], rel=1e-3
    )


def test_a_fetched_event_is_read_from_the_cache(gwosc):
    path = Path("cache/gwosc/GW150914/H-H1_GWOSC_4KHZ_R1-1126259447-32.hdf5")
    shutil.copy(gwosc.files / path.name, path)
    gwosc.failures = [(503, b"")] * 10
    assert fetch_event("GW150914", "cache").paths == [path]
