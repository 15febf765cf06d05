import logging
import shlex

import pytest
import torch

from gravibert.errors import GravibertError, InputError
from gravibert.physics.parameters import PARAMETERS
from gravibert.report.predictions import Predictions
from gravibert.report.run import read_metrics
from gravibert.tasks.pretraining import Pretraining
from gravibert.tasks.task import Task
from gravibert.trained.checkpoint import read_checkpoint

FILES = {"config.yaml", "best.ckpt", "last.ckpt", "metrics.json", "predictions.h5", "report.html"}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name in FILES}


def test_the_papers_five_experiments_run(run):
    tiny = "optim.steps=1", "optim.batch_size=2", "val_size=2", "test_size=2", "mc_passes=2"
    pretraining = run("+experiment=pretrain_et", *tiny)
    assert set(contents(pretraining)) == FILES
    start = read_checkpoint(pretraining).weights()["backbone.projection.weight"]
    for name in "scratch_et", "finetune_et", "transfer_lv", "transfer_imrphenomd":
        folder = run(f"+experiment={name}", *tiny, "seed=1")
        assert set(contents(folder)) == FILES
        assert list(read_metrics(folder)["test"]["mae"]) == list(PARAMETERS)
        moved = (read_checkpoint(folder).weights()["backbone.projection.weight"] - start).abs().max()
        assert (moved < 1e-3) == (name != "scratch_et")


@pytest.mark.parametrize("protocol", ["blind", "paper"])
@pytest.mark.parametrize("model", ["compact", "fast"])
def test_every_model_pretrains_and_fine_tunes_in_one_command(trained, model, protocol):
    folder = trained(f"model={model}", f"protocol={protocol}", "pretrain_steps=2", "floor=true")
    assert read_metrics(folder / "pretrain")["test"]["loss"] > 0
    metrics, saved = read_metrics(folder), Predictions.read(folder / "predictions.h5")
    assert metrics["protocol"] == protocol and metrics["steps"] == 4 and metrics["train_seconds"] > 0
    for name in PARAMETERS:
        assert metrics["test"]["mae"][name] == pytest.approx(
            (saved.truth[name] - saved.estimate[name]).abs().mean()
        )
        assert metrics["test"]["floor"][name] >= 0
    page = (folder / "report.html").read_text()
    assert page.count("data:image/png") == 4 and "http" not in page.split("<img")[0]


@pytest.mark.parametrize("model", ["compact", "fast"])
def test_a_model_learns(run, model):
    data = "approximant=imrphenomd", "protocol.count=600", "snr=100"
    folder = run(f"model={model}", *data, "optim.steps=150", "optim.batch_size=32", "optim.lr=2e-3")
    assert read_metrics(folder)["test"]["r2"]["mass_1"] > 0.5


def test_targets_are_scaled_by_the_training_subset(trained, dataset):
    weights, targets = (
        read_checkpoint(trained("size=10")).weights(),
        dataset(size="10").open("train").parameters,
    )
    scaled = (targets - weights["scaler.low"]) / weights["scaler.span"]
    torch.testing.assert_close(torch.stack(scaled.aminmax(dim=0)), torch.tensor([[0.0], [1.0]]).expand(2, 4))


def test_the_best_checkpoint_is_that_of_the_lowest_validation_loss(run, monkeypatch):
    losses = iter([3.0, 1.0, 2.0, 4.0])
    monkeypatch.setattr(Task, "on_validation_epoch_end", lambda self: self.log("val/loss", next(losses)))
    assert read_checkpoint(run("optim.validations=4")).content["global_step"] == 2


def test_micro_batches_add_up_to_the_batch(run, tmp_path):
    settings = "model=fast", "trainer.precision=float32", "optim.validations=4"
    whole, parts = (
        read_metrics(run(*settings, f"trainer.micro_batch={n}", f"run_dir={tmp_path}/{n}")) for n in (8, 3)
    )
    for key in "train/loss", "val/loss":
        assert [row[key] for row in parts["history"]] == pytest.approx(
            [row[key] for row in whole["history"]], rel=1e-3
        )


@pytest.mark.parametrize(
    "overrides",
    [(), ("task=pretrain",), ("model=fast", "model.width=32", "model.head_widths=[32]", "optim.name=muon")],
)
def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(run, stop_at, tmp_path, caplog, overrides):
    settings = *overrides, "optim.steps=9", "optim.validations=3", "trainer.checkpoint_seconds=1e-9"
    unbroken = run(*settings)
    for step in 4, 6:
        with stop_at(step):
            run(*settings, f"run_dir={tmp_path}/broken")
    with caplog.at_level(logging.INFO, "gravibert"):
        resumed = run(*settings, f"run_dir={tmp_path}/broken")
    assert "Resuming at 56%" in caplog.text
    weights = [read_checkpoint(folder / "last.ckpt").weights() for folder in (unbroken, resumed)]
    torch.testing.assert_close(*weights, atol=0, rtol=0)
    assert read_metrics(resumed)["test"] == read_metrics(unbroken)["test"]


def test_a_run_keeps_its_optimiser_on_other_hardware(run, stop_at, monkeypatch):
    settings = "optim.name=auto", "trainer.checkpoint_seconds=1e-9"
    monkeypatch.setattr("gravibert.tasks.optim.uses_bf16", lambda device: False)
    with stop_at(3):
        run(*settings)
    monkeypatch.setattr("gravibert.tasks.optim.uses_bf16", lambda device: True)
    assert read_metrics(run(*settings))["optimizer"] == "adamw"


def test_a_budget_is_kept_across_a_restart(run, stop_at, monkeypatch):
    clock, rates = {"now": 0.0}, []
    original = Task.training_step

    def six_seconds(self, *arguments):
        clock["now"] += 6
        rates.append(self.optimizers().param_groups[0]["lr"])
        return original(self, *arguments)

    monkeypatch.setattr(Task, "training_step", six_seconds)
    monkeypatch.setattr(
        "gravibert.training.schedule.time", type("Clock", (), {"monotonic": lambda: clock["now"]})
    )
    settings = "+experiment=fast", "budget_minutes=1", "optim.steps=null", "trainer.checkpoint_seconds=1"
    with stop_at(5):
        run(*settings)
    clock["now"] += 3600  # the night passes
    metrics = read_metrics(run(*settings))
    assert 60 <= metrics["train_seconds"] < 66 and metrics["steps"] in (9, 10)
    assert rates[4] == rates[5] and rates[-1] < 0.1 * max(rates)


def test_a_finished_run_is_left_alone_and_other_settings_are_refused(run, tmp_path):
    before = contents(run(f"run_dir={tmp_path}"))
    run(f"run_dir={tmp_path}", "workers=1")
    with pytest.raises(InputError, match=r"optim\.lr is 0\.0005 there, 0\.1 here"):
        run(f"run_dir={tmp_path}", "optim.lr=0.1")
    assert contents(tmp_path) == before


def test_someone_elses_files_are_not_overwritten(run, tmp_path):
    (tmp_path / "metrics.json").write_text("mine")
    with pytest.raises(InputError, match=r"already holds metrics\.json"):
        run(f"run_dir={tmp_path}")
    assert contents(tmp_path) == {"metrics.json": b"mine"}


def test_a_fine_tune_names_the_command_that_makes_its_pretraining(run, small, tmp_path):
    wanted = "+experiment=transfer_lv", "model=compact", "snr=12.5", "model.layers=1"
    with pytest.raises(InputError, match="no pretraining run matches") as error:
        run(*wanted)
    words = shlex.split(str(error.value).split("python -m gravibert.train")[1])
    assert {"+experiment=pretrain_et", "detector=ET_B", "snr=12.5", "model.layers=1"} <= set(words)
    run(*words, "optim.steps=1")
    longest = run(*words, f"run_dir={tmp_path}/elsewhere")
    assert (
        read_metrics(run(*wanted))["settings"]["inputs"]["checkpoint_settings"]
        == read_metrics(longest)["settings"]
    )


def test_a_checkpoint_of_another_model_is_refused(run, trained, tmp_path):
    with pytest.raises(InputError, match=r"best\.ckpt holds another model, 'compact'"):
        run("model=paper", f"pretrained={trained()}")
    assert not list(tmp_path.iterdir())


def test_a_checkpoint_that_has_seen_the_test_set_is_refused(run, trained):
    with pytest.raises(InputError, match="trained on points of this test set"):
        run("protocol=paper", "protocol.seed=1", f"pretrained={trained('protocol=paper')}")


def test_collapsed_latents_stop_the_run(run, monkeypatch):
    def collapse(self, *_, **__):
        self.backbone.projection.weight.data.zero_()

    monkeypatch.setattr(Pretraining, "adapt", collapse)
    with pytest.raises(GravibertError, match="latents have collapsed"):
        run("task=pretrain", "optim.lr=1e-7")


@pytest.mark.parametrize(("model", "protocol"), [("compact", "paper"), ("fast", "blind")])
def test_pretraining_on_the_clean_signal_learns_and_can_be_fine_tuned(trained, model, protocol):
    choices = f"model={model}", f"protocol={protocol}", "snr=30"
    first = trained(*choices, "task=denoise", "optim.steps=40", "optim.lr=3e-3", "optim.validations=4")
    history = read_metrics(first)["history"]
    assert history[-1]["train/loss"] < 0.8 * history[0]["train/loss"]
    tuned = read_checkpoint(trained(*choices, f"pretrained={first}", "optim.lr=1e-9"))
    key = "projection.weight"
    torch.testing.assert_close(
        tuned.weights("backbone.")[key], read_checkpoint(first).weights("backbone.")[key]
    )


def test_a_diverging_run_says_so(run):
    with pytest.raises(GravibertError, match="diverged"):
        run("optim.lr=1e20")
