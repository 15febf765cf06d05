"""Training the posterior network, and pretraining it on real strain."""

import numpy as np
import pytest
import torch
from gwpy.timeseries import TimeSeries

from gravibert.cli import compose
from gravibert.data.corpus import Batch
from gravibert.errors import InputError
from gravibert.events.prediction import load_network
from gravibert.nn.heads.flow import Coordinates
from gravibert.physics.parameters import BOUNDS
from gravibert.report.run import read_metrics
from gravibert.settings import Evaluate
from gravibert.storage.folder import read_settings
from gravibert.trained.amortised import SHIPPED, named
from gravibert.trained.checkpoint import read_checkpoint
from gravibert.training.fit import make_task, train
from gravibert.training.plan import data_set, plan_evaluation, plan_training

TINY = """+experiment=posterior_lvk protocol.count=500 val_size=64 test_size=8 optim.batch_size=32
    optim.validations=2 model.matched.templates=16 model.width=32
    model.head_widths=[32] logger=none trainer=cpu"""


@pytest.fixture(scope="module")
def tiny(configure, tmp_path_factory):
    runs = tmp_path_factory.mktemp("posterior")
    return lambda *overrides: configure(*TINY.split(), f"runs_dir={runs}", *overrides)


@pytest.fixture(scope="module")
def folder(tiny):
    return train(tiny("optim.steps=60"))


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    """Hanford for 50 s, with a gap, and Livingston for the last 36 s of them."""
    folder, rng = tmp_path_factory.mktemp("strain"), np.random.default_rng(0)
    for name, start, seconds in ("H1", 0, 50), ("L1", 14, 36):
        values = rng.normal(0, 1e-21, seconds * 1024)
        values[5000:5100] = np.nan if name == "H1" else values[5000:5100]
        TimeSeries(values, t0=1e9 + start, sample_rate=1024, name=f"{name}:STRAIN").write(
            folder / f"{name}.hdf5"
        )
    return folder


def test_it_learns_and_reports_its_calibration(folder):
    metrics = read_metrics(folder)
    assert metrics["history"][-1]["train/loss"] < metrics["history"][0]["train/loss"] - 0.3
    assert metrics["test"]["signals"] == 8 and set(metrics["test"]["p_value"]) > {
        "chirp_mass",
        "geocent_time",
    }
    assert "P-P plot" in (folder / "report.html").read_text("utf-8")


def test_the_stored_settings_are_those_that_were_used(folder, tiny):
    sources = named(data_set(tiny()).open("val").batch(np.arange(64)).parameters[:, :-1])
    assert sources["mass_1"].max() > 150 and sources["chi_1"].abs().max() > 0.4
    for stored in read_settings(folder), read_checkpoint(folder).settings, read_checkpoint(SHIPPED).settings:
        protocol = stored["protocol"]
        assert protocol["mass_min"] < sources["mass_2"].min() < sources["mass_1"].max() < protocol["mass_max"]
        assert protocol["spin_max"] == 0.99 and stored["prior"]["chirp_mass"] == [15, 130]
        assert not {"snr", "masking", "mc_passes"} & set(stored)
    assert "spin_max: 0.99" in (folder / "report.html").read_text("utf-8")


def test_the_shipped_network_has_the_name_and_settings_of_its_experiment(configure, tmp_path):
    plan = plan_training(configure("+experiment=posterior_lvk", f"runs_dir={tmp_path}"))
    assert plan.record == read_checkpoint(SHIPPED).settings
    assert plan.folder.name == "posterior-lvk-lvk-hlv-imrphenomd-110d88444f"  # as in version 0.2


def test_samples_lie_in_the_prior_and_follow_the_seed(folder, tiny):
    network, window = load_network(folder), data_set(tiny()).open("val").batch(np.arange(1)).strain
    low, high = torch.tensor(list(BOUNDS.values())).T
    samples, _ = network.sample(window, 500)
    assert samples.shape == (500, 6) and ((low <= samples) & (samples <= high)).all()
    assert torch.equal(samples, network.sample(window, 500)[0])
    assert not torch.equal(samples, network.sample(window, 500, seed=1)[0])


def test_the_flows_coordinates_cover_the_prior_once():
    low, high = torch.tensor(list(BOUNDS.values())).T.double()
    sources = torch.lerp(low, high, torch.rand(1000, 6, generator=torch.Generator().manual_seed(0)).double())
    coordinates = Coordinates(BOUNDS)
    torch.testing.assert_close(coordinates.bounded(coordinates.unbounded(sources)), sources)
    assert coordinates.unbounded(torch.stack([low, high]).float()).isfinite().all()


def test_only_the_observed_snr_drops_a_window(folder, tiny):
    task, batch = make_task(tiny()), data_set(tiny()).open("val").batch(np.arange(64))
    read_checkpoint(folder).restore(task.network)
    snr = task.network.filters.search(batch.strain)[0].snr
    kept = (snr >= 7.5) & (snr <= 40)
    assert 0 < kept.sum() < 64
    assert task.loss(batch).item() == pytest.approx(
        task.loss(Batch(batch.strain[kept], batch.parameters[kept], 0)).item(), rel=1e-4
    )


def test_real_strain_pretrains_the_network(tiny, recordings):
    settings = tiny("task=pretrain", f"observing.strain_dir={recordings}", "optim.steps=2")
    windows = torch.cat([part.windows for part in data_set(settings).parts.values()])
    assert windows[0, 0].any() and not windows[0, 1].any() and windows[-1, :2].any(dim=1).all()
    assert windows.isfinite().all() and not windows[:, 2].any() and 35 < len(windows) < 47
    pretrained = train(settings)
    tuned = read_checkpoint(train(tiny(f"pretrained={pretrained}", "optim.steps=2", "optim.lr=1e-9")))
    torch.testing.assert_close(tuned.weights("backbone."), read_checkpoint(pretrained).weights("backbone."))


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("task=regress", "under protocol=lvk, task must be"),
        ("model=fast", "needs model=lvk"),
        ("protocol.samples=2048", "protocol.samples is fixed"),
        ("protocol.mass_min=30", "protocol.mass_min is fixed"),
        ("observing.strain_dir=here", "no labels"),
        ("task=pretrain observing.strain_dir=nowhere", "no strain file in nowhere"),
        ("approximant=IMRPhenomXPHM", "not an aligned-spin model"),
        ("protocol.count=5000000", "2,000,000"),
        ("snr=30", "snr has no effect"),
        ("protocol.mass_max=150", "protocol.mass_max is fixed"),
        ("protocol.spin_max=0.4", "protocol.spin_max is fixed"),
        ("mc_passes=5", "mc_passes has no effect"),
        ("masking.ratio=0.3", "masking has no effect"),
        ("model.quantiles=true", "model.quantiles has no effect"),
        ("optim.epochs=3", "optim.epochs has no effect"),
    ],
)
def test_settings_that_do_not_go_together_are_named(tiny, overrides, cause):
    with pytest.raises(InputError, match=cause):
        train(tiny(*overrides.split()))


def test_each_kind_of_checkpoint_is_sent_to_its_own_command(folder, trained):
    with pytest.raises(InputError, match=r"give it to gravibert\.predict"):
        plan_evaluation(compose("evaluate", Evaluate, f"checkpoint={folder}"))
    with pytest.raises(InputError, match="gives no posterior"):
        load_network(trained("model=compact"))
