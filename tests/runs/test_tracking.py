import pytest

from gravibert.runs.tracking import choose_mode


@pytest.fixture(autouse=True)
def no_key(monkeypatch, tmp_path):
    for name in "WANDB_MODE", "WANDB_API_KEY", "WANDB_BASE_URL":
        monkeypatch.delenv(name, raising=False)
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


def test_wandb_login_counts_as_a_key(tmp_path):
    (tmp_path / "netrc").write_text(f"machine api.wandb.ai login user password {'0' * 40}\n")
    assert choose_mode("auto") == "online"
