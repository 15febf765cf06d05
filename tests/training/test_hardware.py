"""What `trainer` may change of a run, and how a pass is sized to the memory."""

import shutil
from pathlib import Path

import pytest
import torch

from gravibert.cli import compose
from gravibert.errors import InputError
from gravibert.report.run import read_metrics
from gravibert.settings import Evaluate
from gravibert.trained.checkpoint import read_checkpoint
from gravibert.training import memory
from gravibert.training.fit import make_task
from gravibert.training.plan import plan_evaluation, plan_training
from tests.formats.test_version_1 import COMMON, MODELS

CHANGES = "trainer.micro_batch=3", "trainer.devices=2", "trainer.precision=bf16", "trainer.compile=true"


def test_hardware_settings_that_change_the_result_make_another_run(configure, small, trained):
    folder = trained()
    common = *small, f"runs_dir={folder.parent}"
    plans = [plan_training(configure(*common, change)) for change in (*CHANGES, "trainer=gpu")]
    assert len({folder, *(plan.folder for plan in plans)}) == 6 and not any(plan.finished for plan in plans)
    for change in *CHANGES, "trainer.accelerator=cuda":
        with pytest.raises(InputError, match=f"other settings .{change.split('=')[0]} is"):
            plan_training(configure(*common, change, f"run_dir={folder}"))
    for harmless in "trainer=auto", "trainer.loader_workers=1", "trainer.checkpoint_seconds=1":
        assert plan_training(configure(*common, harmless)).folder == folder


def test_they_make_another_evaluation(trained):
    changes = "trainer=cpu", "trainer.micro_batch=3", "trainer.precision=float32"
    plans = [plan_evaluation(compose("evaluate", Evaluate, f"checkpoint={trained()}", c)) for c in changes]
    assert len({plan.folder for plan in plans}) == 3


def test_a_run_of_version_1_answers_only_for_the_hardware_that_it_had(configure, tmp_path, monkeypatch):
    shutil.copytree(Path(__file__).parents[1] / "formats/v1/runs", tmp_path / "runs")
    monkeypatch.chdir(tmp_path)

    def plan(*changes):
        return plan_training(configure(*COMMON.split(), *MODELS["fast"].split(), *changes))

    assert (
        plan().finished and plan("trainer.precision=auto").finished and plan("trainer.micro_batch=4").finished
    )
    assert not plan("trainer.precision=bf16").finished and not plan("trainer.micro_batch=2").finished
    metrics = plan().folder / "metrics.json"
    metrics.write_text(metrics.read_text().replace('"devices": 1', '"devices": 2'))
    assert not plan("trainer.precision=auto").finished


def test_a_requeued_run_keeps_its_pass_and_precision_on_other_hardware(run, stop_at, monkeypatch, tmp_path):
    def machine(bf16, signals):
        monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"cpu_name": "X", "avx512_bf16": bf16})
        monkeypatch.setattr(
            "gravibert.tasks.task.signals_per_pass", lambda trainer, *_, **__: trainer.micro_batch or signals
        )

    machine(bf16=False, signals=4)
    unbroken, settings = run(), ("trainer.checkpoint_seconds=1e-9", f"run_dir={tmp_path}/broken")
    with stop_at(3):
        run(*settings)
    machine(bf16=True, signals=8)
    resumed = run(*settings)
    weights = [read_checkpoint(folder / "last.ckpt").weights() for folder in (unbroken, resumed)]
    torch.testing.assert_close(*weights, atol=0, rtol=0)
    assert read_metrics(resumed)["test"] == read_metrics(unbroken)["test"]


def test_the_papers_pretraining_is_sized_to_a_gpu_of_16_gb(configure, monkeypatch):
    monkeypatch.setattr(memory, "signals_per_pass", lambda *_, **__: 256)  # as on a GPU
    settings = configure("+experiment=pretrain_et", "trainer=cpu", "trainer.precision=float32")
    task, dataset = make_task(settings), plan_training(settings).dataset
    size = memory.sized(task, dataset, torch.device("cpu"), 16 * 10**9).micro_batch
    # Each of nine Inception modules keeps at least its input, that input pooled, and what it normalises.
    kept = 3 * 3 * 4 * (128 * 4096 + 192 * 2048 + 256 * 1024)
    assert 32 <= size < 16 * 10**9 / kept / 2


def test_a_run_takes_the_pass_that_fits_and_refuses_one_that_cannot(run, monkeypatch, tmp_path):
    monkeypatch.setattr(memory, "total_memory", lambda *_: 12 * 10**6)
    settings = "optim.batch_size=48", "trainer.precision=float32"
    with pytest.raises(InputError, match=r"passes of 48 needs .* trainer\.micro_batch=\d+ would fit"):
        run(*settings, "trainer.micro_batch=48")
    assert not list(tmp_path.iterdir())
    assert 2 <= read_metrics(run(*settings))["micro_batch"] < 24


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ("model.width=1000000", "model.width must be at most 65,536"),
        ("mc_passes=1000000000", "mc_passes must be at most 10,000"),
        ("model.layers=1000000", "model.layers must be at most 256"),
        ("model.head_widths=[8,1000000000]", "head_widths must be at most"),
        ("model.inception.kernels=[1000000000]", "kernels must be at most"),
        ("model=fast model.matched.templates=1000000000", "templates must be at most"),
        ("model=fast model.matched.lowpass=0.1", "lowpass must exceed protocol.highpass"),
        ("masking.mean_length=1e300", "mean_length must be at most"),
        ("trainer.loader_workers=100000", "loader_workers must be at most"),
        ("optim.lr=1e300", "optim.lr is too large"),
        ("model.width=65536 model.layers=100", r"model of 1,7[\d,]+ parameters needs .* GiB to train"),
    ],
)
def test_a_size_that_cannot_work_is_refused_before_anything_is_made(run, tmp_path, overrides, cause):
    with pytest.raises(InputError, match=cause):
        run(*overrides.split())
    assert not list(tmp_path.iterdir())
