import subprocess
import sys

import psutil
import pytest
import wandb

from gravibert.training.tracking import choose_mode


@pytest.fixture(autouse=True)
def no_key(monkeypatch, tmp_path):
    for name in "WANDB_MODE", "WANDB_API_KEY", "WANDB_BASE_URL":
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("WANDB_CONFIG_DIR", str(tmp_path))
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))


def test_without_a_key_runs_are_offline():
    assert choose_mode("auto") == "offline"


def test_a_key_takes_them_online_unless_told_otherwise(monkeypatch):
    monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
    assert [choose_mode(mode) for mode in ("auto", "offline", "disabled")] == [
        "online",
        "offline",
        "disabled",
    ]
    monkeypatch.setenv("WANDB_MODE", "offline")
    assert choose_mode("auto") == "offline"


@pytest.mark.parametrize("server", ["https://api.wandb.ai", wandb.Settings().base_url])
def test_wandb_login_counts_as_a_key(tmp_path, server):
    (tmp_path / "netrc").write_text(f"machine {server.split('//')[1]} login user password {'0' * 40}\n")
    assert choose_mode("auto") == "online"


def test_wandb_offline_overrules_a_key(monkeypatch, tmp_path):
    monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
    (tmp_path / "settings").write_text("[default]\nmode = offline\n")
    assert choose_mode("auto") == "offline"


def test_no_key_reaches_a_file_or_the_terminal(shell, small, tmp_path):
    key = "abcdef0123" * 4
    done = shell("train", "-m", *small, "logger=offline", WANDB_API_KEY=key)
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert done.returncode == 0 and any(path.suffix == ".wandb" for path in files)
    assert key not in done.stdout + done.stderr and not any(
        key.encode() in path.read_bytes() for path in files
    )


def test_a_resumed_run_goes_on_in_the_same_wandb_run(run, stop_at):
    settings = "logger=offline", "trainer.checkpoint_seconds=1e-9"
    with stop_at(3):
        run(*settings)
    logs = list(run(*settings).glob("wandb/offline-run-*/*.wandb"))
    wandb.teardown()  # or the commands of later tests would share this process's service
    assert len(logs) == 2 and logs[0].name == logs[1].name


def test_a_run_outlives_the_process_of_wandb(small, tmp_path):
    command = (
        sys.executable,
        "-m",
        "gravibert.train",
        *small,
        "logger=offline",
        "optim.steps=100",
        "run_dir=run",
    )
    with psutil.Popen(
        command, cwd=tmp_path, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as job:
        next(line for line in job.stderr if "validation loss" in line)
        for child in job.children(recursive=True):
            child.kill()
        rest = job.communicate()[1]
    assert job.returncode == 0 and "W&B has stopped logging" in rest, rest
    assert (tmp_path / "run/metrics.json").exists()
