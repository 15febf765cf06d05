import json
import logging
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from experiments import reproduce
from experiments.dashboard import workspace
from experiments.sweeps import Scale
from gravibert.storage.folder import claim

ROOT = Path(__file__).parents[2]


def test_the_smoke_scale_from_a_failed_job_to_the_dashboard(tmp_path, cache_dir, capfd, caplog, monkeypatch):
    overrides = f"runs_dir={tmp_path}/runs", f"cache_dir={cache_dir}", "trainer=cpu"

    def make():
        arguments = " ".join(overrides)
        command = "make", "--old-file=install", f"BIN={Path(sys.executable).parent}", "reproduce-tables"
        return subprocess.run(
            [*command, "SCALE=smoke", f"OVERRIDES={arguments}"], cwd=ROOT, capture_output=True, text=True
        )

    def call():
        """What `make` runs, in this process, which has the imports behind it. A failure raises."""
        monkeypatch.setattr(reproduce.log, "handlers", [])
        with caplog.at_level(logging.INFO, reproduce.log.name):
            reproduce.main(["--scale", "smoke", *overrides])
        return capfd.readouterr().out

    def cells():
        return pd.read_csv(tmp_path / "runs/tables/smoke/tables.csv").set_index(["table", "row", "column"])

    # A checkpoint that cannot be read makes one job fail, and no other.
    blind = Scale.declared("smoke", 1, list(overrides)).sweeps()[-1]
    plan = blind.plan(blind.jobs[0])
    with claim(plan.folder, plan.record, ["metrics.json"]):
        (plan.folder / "last.ckpt").write_text("damaged")
    failed = make()
    assert failed.returncode != 0 and "jobs failed in blind;" in failed.stderr, failed.stderr
    assert "W&B has stopped logging" not in failed.stderr  # as when forked sweeps share its temporary files
    missing = cells().query("value == 'not run'").index
    assert {(row[:6], column) for _, row, column in missing} == {("SNR 10", "Model, blind protocol")}

    (plan.folder / "last.ckpt").unlink()
    assert call().count("Training: model") == 1 and "not run" not in set(cells()["value"])
    assert "Training: model" not in call()

    metrics = json.loads((tmp_path / "runs/results/smoke/finetune/large-snr30-seed0.json").read_text())
    assert metrics["settings"]["inputs"]["checkpoint_settings"]["snr"] == 30
    cell = cells().loc["2b", "large, mass_2", "MAE, SNR 30"]
    expected = [metrics["test"]["mae"]["mass_2"], 2.23, metrics["test"]["floor"]["mass_2"]]
    assert cell[["value", "published", "floor"]].astype(float).tolist() == pytest.approx(expected)
    assert (tmp_path / "runs/tables/smoke/tables.html").read_text().count("data:image/png") == 6

    # A changed pretraining makes stale what starts from it, and nothing else.
    changed = Scale.declared("smoke", 1, list(overrides))
    changed.pretrain.append("masking.ratio=0.3")
    for sweep in changed.sweeps():
        sweep.link(finished := sweep.finished())
        assert bool(finished) == (sweep.name.endswith("scratch") or sweep.name == "blind")

    logged = b"".join(path.read_bytes() for path in tmp_path.glob("runs/**/offline-run-*/*.wandb"))
    plots = [panel for section in workspace("entity", "project").sections for panel in section.panels]
    names = {
        name for plot in plots for name in (plot.metrics if hasattr(plot, "metrics") else [plot.x, *plot.y])
    }
    assert len(names) > 20
    for name in *names, "lv_supervised", "tables/2b", "figures/8", "best.ckpt":
        assert name.encode() in logged


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
def test_a_sweep_runs_through_other_launchers(shell, small, tmp_path, launcher):
    result = shell("train", "-m", *small, "snr=10,30", f"hydra/launcher={launcher}")
    assert result.returncode == 0, result.stderr
    assert len(list(tmp_path.glob("runs/*/metrics.json"))) == 2
