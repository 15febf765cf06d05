"""Lightning's own settings, callbacks and loggers, and torch's optimisers and schedulers."""

import logging

import pandas as pd
import pytest
import torch
import yaml

from gravibert.errors import InputError
from gravibert.report.run import best_validation, read_metrics
from gravibert.tasks.task import Task
from gravibert.trained.checkpoint import read_checkpoint

EPOCHS = "optim.steps=null", "optim.epochs=3"  # of six steps each
HALVING = "+scheduler._target_=torch.optim.lr_scheduler.ExponentialLR", "+scheduler.gamma=0.5"


class OnlyLoss(Task):
    def loss(self, batch):
        error = self.network(batch.strain)[:, 0] - self.network.scaler(batch.parameters)
        self.log("train/bias" if self.training else "val/bias", error.mean())
        return error.square().mean()


class NoMean(Task):
    def loss(self, batch):
        return self.network(batch.strain)


@pytest.fixture
def steps(monkeypatch):
    """The epoch, the learning rate and the batch of each training step."""
    seen, original = [], Task.training_step

    def noted(self, batch, index):
        seen.append((self.current_epoch, self.optimizers().param_groups[0]["lr"], batch))
        return original(self, batch, index)

    monkeypatch.setattr(Task, "training_step", noted)
    return seen


def weights(folder):
    return read_checkpoint(folder / "last.ckpt").weights()


def validated(folder):
    return [row["step"] for row in read_metrics(folder)["history"]]


def test_a_task_with_only_a_loss_is_trained_tested_and_reported(run):
    folder = run("task=tests.training.test_lightning.OnlyLoss", "optim.validations=2")
    first, last = read_metrics(folder)["history"]
    assert (
        "val/bias" in last
        and last["val/loss"] < first["val/loss"] < 10
        and read_metrics(folder)["test"]["loss"] > 0
    )
    assert (folder / "report.html").read_text("utf-8").count("data:image/png") == 1


def test_an_epoch_is_one_pass_over_the_training_signals(run, steps):
    assert validated(run(*EPOCHS)) == [6, 12, 18]
    for epoch in range(3):
        masses = torch.cat([batch.parameters[:, 0] for at, _, batch in steps if at == epoch])
        assert len(masses) == len(masses.unique()) == 48


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("+trainer.limit_train_batches=2", [2, 4, 6]),
        ("+trainer.max_epochs=2 +trainer.limit_train_batches=0.5 +trainer.num_sanity_val_steps=1", [3, 6]),
        ("+trainer.max_steps=7", [4, 7]),
        ("+trainer.val_check_interval=4 +trainer.check_val_every_n_epoch=null", [4, 8, 12, 16, 18]),
        ("+trainer.limit_val_batches=0 optim.epochs=1", []),
    ],
)
def test_lightnings_limits_set_the_length_and_the_validations(run, steps, flags, expected):
    assert validated(run(*EPOCHS, *flags.split())) == expected
    assert steps[-1][1] < 0.1 * max(lr for _, lr, _ in steps)


def test_a_fast_dev_run_takes_one_batch_of_each_part(run):
    metrics = read_metrics(run("optim.batch_size=4", "+trainer.fast_dev_run=true"))
    assert (metrics["steps"], metrics["training_signals"], metrics["test"]["signals"]) == (1, 4, 4)


def test_overfitting_repeats_the_same_batch(run, steps):
    run(*EPOCHS, "+trainer.overfit_batches=1")
    assert len(steps) == 3 and torch.equal(steps[0][2].strain, steps[2][2].strain)


def test_accumulated_gradients_are_those_of_a_larger_batch(run):
    accumulated = run("optim.batch_size=4", "+trainer.accumulate_grad_batches=2")
    torch.testing.assert_close(weights(accumulated), weights(run("trainer.micro_batch=4")), atol=0, rtol=0)


def test_half_precision_scales_the_loss_and_follows_single_precision(run):
    half, single = (run(f"trainer.precision={name}", "optim.steps=2") for name in ("16-mixed", "32"))
    assert read_checkpoint(half / "last.ckpt").content["MixedPrecision"]["scale"] > 1
    assert best_validation(half, "val/loss") == pytest.approx(best_validation(single, "val/loss"), rel=0.05)


def test_the_best_checkpoint_holds_the_averaged_weights_that_were_validated(run):
    folder = run("+callbacks.mean=lightning.pytorch.callbacks.WeightAveraging")
    best, last = read_checkpoint(folder), read_checkpoint(folder / "last.ckpt")
    key = "network.output.weight"
    assert torch.equal(best.content["state_dict"][key], last.content["state_dict"][key])
    assert not torch.equal(best.content["state_dict"][key], last.content["current_model_state"][key])
    assert "optimizer_states" not in best.content


def test_early_stopping_finishes_the_run_and_the_profile_is_shown(run, caplog):
    stopping = {"_target_": "lightning.pytorch.callbacks.EarlyStopping", "monitor": "val/loss"}
    flags = [f"+callbacks.stop.{k}={v}" for k, v in (stopping | {"min_delta": 9, "patience": 1}).items()]
    with caplog.at_level(logging.INFO):
        logging.getLogger("lightning.pytorch").addHandler(caplog.handler)
        assert validated(run(*EPOCHS, *flags, "+trainer.profiler=simple")) == [6, 12]
    assert "run_training_batch" in caplog.text


@pytest.mark.parametrize("stops", [(6, 7), (12, 13, 18)])
def test_a_scheduler_resumes_exactly_around_the_end_of_an_epoch(run, steps, stop_at, tmp_path, stops):
    settings = *EPOCHS, *HALVING, "optimizer=torch.optim.RMSprop", "trainer.checkpoint_seconds=1e-9"
    unbroken = run(*settings)
    assert [lr for _, lr, _ in steps[::6]] == [5e-4, 2.5e-4, 1.25e-4]
    for step in stops:
        with stop_at(step):
            run(*settings, f"run_dir={tmp_path}/broken")
    resumed = run(*settings, f"run_dir={tmp_path}/broken")
    torch.testing.assert_close(weights(unbroken), weights(resumed), atol=0, rtol=0)
    assert validated(resumed) == [6, 12, 18]


def test_the_csv_log_keeps_every_start_and_ends_with_the_test(run, stop_at):
    settings = *EPOCHS, "logger=csv", "trainer.checkpoint_seconds=1e-9"
    with stop_at(8):
        run(*settings)
    folder = run(*settings)
    rows = pd.concat(map(pd.read_csv, sorted(folder.glob("csv/*/metrics.csv"))))
    assert rows["val/loss"].count() == 3
    assert rows["test/mae/mass_1"].iloc[-1] == pytest.approx(read_metrics(folder)["test"]["mae"]["mass_1"])


def test_tensorboard_gets_validation_and_test(run):
    logged = b"".join(path.read_bytes() for path in run("logger=tensorboard").glob("tensorboard/events*"))
    assert b"val/loss" in logged and b"test/mae/mass_1" in logged


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("+trainer.fast_devrun=true", "did you mean fast_dev_run"),
        ("trainer.fast_dev_run=true", r"write \+trainer.fast_dev_run"),
        ("+trainer.profiler=nonsense", "trainer: .*profiler"),
        ("+trainer.gradient_clip_val=1", "set optim.clip"),
        ("+trainer.strategy=ddp", "ddp_spawn"),
        ("+trainer.num_nodes=2", "NODE_RANK"),
        ("task=tests.training.test_lightning.NoMean", "must return one number"),
        ("pretrained=epoch=1.ckpt", "inner quotes"),
        ("task=regres", "did you mean regress"),
        ("task=nowhere.Task", "cannot import nowhere.Task"),
        ("task=pathlib.Path", "not a subclass of .*Task"),
        ("+task_args.size=1", "cannot take its settings.*size"),
        ("+callbacks.mine.patience=1", r"\+callbacks.mine._target_"),
        ("scheduler=torch.optim.lr_scheduler.StepLR", "step_size"),
        ("metric=test/mae/mass_1", "validation metric"),
    ],
)
def test_a_bad_setting_is_named_before_anything_is_made(run, tmp_path, overrides, cause):
    with pytest.raises(InputError, match=cause):
        run(overrides)
    assert not list(tmp_path.iterdir())


def test_an_optuna_search_from_an_experiment_file_minimises_the_metric(shell, small, tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/mine.yaml").write_text("# @package _global_\ntrainer: {limit_test_batches: 1}\n")
    search = "hydra/sweeper=optuna", "hydra.sweeper.n_trials=4", "optim.lr=tag(log,interval(1e-5,1e-2))"
    done = shell("train", "--config-dir", tmp_path, "-m", "+experiment=mine", *small, *search)
    assert done.returncode == 0, done.stderr
    losses = [best_validation(path.parent, "val/loss") for path in tmp_path.glob("runs/*/metrics.json")]
    (results,) = tmp_path.glob("runs/.sweeps/*/optimization_results.yaml")
    assert len(losses) == 4 and yaml.safe_load(results.read_text())["best_value"] == min(losses)
