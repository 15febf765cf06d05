import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from gravibert.physics.curves import find_curve
from gravibert.report.run import read_metrics

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("train snrr=10", "no setting 'snrr'; did you mean snr?"),
        ("train +lrr=3", "no setting 'lrr'"),
        ("train optim.lrr=3", "no setting 'optim.lrr'; did you mean lr?"),
        ("train snr=loud", "snr: Value 'loud'"),
        ("train snr=-1", "snr must be positive"),
        ("train snr=10,30", "--multirun"),
        ("train size=5kk", "size must be"),
        ("train model=tiny", "choose from compact, fast, lvk, paper"),
        ("train +experiment=nope", "pretrain_et"),
        ("train protocol.mass_min=200", "the mass range is empty"),
        ("train approximant=IMRPhenomDD", "did you mean IMRPhenomD?"),
        ("simulate detector=short.txt", "short.txt covers 30-100 Hz"),
        ("predict", "give the data"),
        ("evaluate", "checkpoint=FILE"),
        ("evaluate checkpoint=short.txt", "short.txt is damaged, or not a gravibert checkpoint"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(shell, tmp_path, arguments, cause):
    (tmp_path / "short.txt").write_text("30 1e-23\n100 1e-23\n")
    result = shell(*arguments.split())
    assert result.returncode == 1
    assert result.stderr.count("\n") == 1 and cause in result.stderr, result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["short.txt"]


@pytest.mark.parametrize("command", ["train", "simulate", "evaluate", "tables", "predict", "infer"])
def test_help_has_an_example_and_loads_nothing_heavy(shell, command):
    result = shell(command, "--help", PYTHONPROFILEIMPORTTIME="1")
    loaded = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert f"python -m gravibert.{command} " in result.stdout
    assert "hydra" in loaded and not loaded & {"torch", "scipy", "lal", "bilby", "wandb", "matplotlib"}


def test_a_cluster_that_is_not_there_is_one_line(shell):
    result = shell("train", "-m", "hydra/launcher=slurm", PATH="")
    assert result.returncode == 1 and result.stderr.count("\n") == 1 and "srun" in result.stderr


def test_an_experiment_that_would_change_nothing_is_refused(shell, tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/mine.yaml").write_text("snr: 20\n")
    result = shell("train", "--config-dir", tmp_path, "+experiment=mine")
    assert result.returncode == 1 and "# @package _global_" in result.stderr


def test_a_multirun_gives_each_job_its_folder_and_wandb_run(shell, small, tmp_path):
    result = shell("train", "-m", *small, "detector=et,lv", "snr=10,17.5", "logger=wandb", "run_dir=sweep")
    assert result.returncode == 0, result.stderr
    folders = list((tmp_path / "sweep").iterdir())
    jobs = {
        (each["detector"], each["snr"]) for each in (read_metrics(folder)["settings"] for folder in folders)
    }
    assert jobs == {("ET_B", 10), ("ET_B", 17.5), ("AdV", 10), ("AdV", 17.5)}
    for folder in folders:
        (log,) = folder.glob("wandb/offline-run-*/*.wandb")
        assert all(name in log.read_bytes() for name in (b"val/loss", b"test/mae/mass_1"))


def test_a_failed_job_fails_the_sweep_but_loses_no_other(shell, small, tmp_path):
    result = shell("train", "-m", *small, "snr=-1,10")
    assert result.returncode == 1 and "snr must be positive" in result.stderr
    assert len(list(tmp_path.glob("runs/*/metrics.json"))) == 1


def test_evaluate_repeats_the_test_or_takes_any_curve_and_approximant(shell, trained, cache_dir, tmp_path):
    common = f"checkpoint={trained()}/best.ckpt", f"cache_dir={cache_dir}", "logger=none", "mc_passes=3"
    assert shell("evaluate", *common, "run_dir=same").returncode == 0
    assert read_metrics(tmp_path / "same")["test"] == read_metrics(trained())["test"]
    shutil.copy(find_curve("AdV"), tmp_path / "<b>own.txt")
    curve = f"detector='../{tmp_path.name}/<b>own.txt'"
    result = shell("evaluate", *common, curve, "approximant=imrphenomxas", "run_dir=other")
    assert result.returncode == 0, result.stderr
    other = read_metrics(tmp_path / "other")
    assert (other["settings"]["approximant"], other["settings"]["snr"]) == ("imrphenomxas", 10)
    assert other["test"]["mae"] != read_metrics(trained())["test"]["mae"]
    assert "<b>" not in (tmp_path / "other/report.html").read_text()


def test_simulate_fills_the_cache_ahead(shell, small, tmp_path):
    assert shell("simulate", *small, "cache_dir=ahead", "approximant=imrphenomd").returncode == 0
    assert {path.name for path in tmp_path.glob("ahead/waveforms/*/*.h5")} == {
        "train-000.h5",
        "val-000.h5",
        "test-000.h5",
    }


def start(tmp_path, *arguments):
    command = [sys.executable, "-u", "-m", "gravibert.train", *arguments]
    return subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )


def test_a_laptop_user_learns_the_cost_before_any_work(tmp_path):
    with start(tmp_path, "+experiment=pretrain_et", "trainer=cpu") as process:
        lines = [process.stdout.readline() for _ in range(4)]
        process.kill()
    assert (
        "97,875 waveforms" in lines[0] and "62,600 steps" in lines[1] and "+experiment=quickstart" in lines[3]
    )


def test_sigterm_is_a_failure_that_says_how_to_go_on(small, tmp_path):
    with start(tmp_path, "-m", *small, "optim.steps=100000", "seed=0,1") as process:
        assert any("validation loss" in line for line in process.stdout)
        process.send_signal(signal.SIGTERM)
        assert "the same command resumes" in process.stdout.read()
    assert process.returncode == 1 and not list(tmp_path.glob("runs/*/metrics.json"))
