"""Work for the networks. Each function prepares, and returns what is to be timed. None needs pycbc."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import yaml
from torch.nn import functional as F

from experiments.plain import PlainNetwork
from gravibert.cli import CONF, typed
from gravibert.data.corpus import Batch
from gravibert.nn.hardware import choose_device
from gravibert.settings import Model, Train, Trainer
from gravibert.tasks.regression import Regression
from gravibert.trained.checkpoint import Checkpoint
from gravibert.trained.predictor import Predictor

Work = Callable[[], object]
DEVICE = choose_device()
_PLAIN_CHUNK = 250 if DEVICE.type == "cuda" else 5  # the plain network's quickest


def make_task(model: str, way: str) -> Regression:
    """An untrained task, for one of the ways `plain`, `float32`, `default` and `compiled`."""
    trainer = Trainer(
        precision="float32" if way in ("plain", "float32") else "auto", compile=way == "compiled"
    )
    settings = Train(model=typed(yaml.safe_load((CONF / f"model/{model}.yaml").read_bytes()), Model))
    return Regression(replace(settings, trainer=trainer)).to(DEVICE)


def strain(count: int) -> torch.Tensor:
    """Full windows, which leave no padding to skip."""
    return torch.from_numpy(np.random.default_rng(0).standard_normal((count, 4096), np.float32)).mul_(1e-22)


def paper_step(way: str, count: int) -> Work:
    task, batch = (
        make_task("paper", way),
        Batch(strain(count).to(DEVICE), torch.rand(count, 4, device=DEVICE), 0),
    )
    task.setup("fit")
    plain = PlainNetwork(task.network).to(DEVICE)
    network = plain if way == "plain" else task.network
    optimizer = torch.optim.AdamW(network.parameters())

    def step() -> float:
        optimizer.zero_grad()
        with task.autocast():
            loss = (
                F.mse_loss(plain(batch.strain, False), batch.parameters)
                if way == "plain"
                else task.loss(batch)
            )
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        return loss.item()

    return step


def paper_prediction(way: str, count: int, passes: int = 0) -> Work:
    task, windows = make_task("paper", way), strain(count)
    if way != "plain":
        predictor = _predictor(task)
        return lambda: predictor.estimate(windows.numpy(), passes)
    plain = PlainNetwork(task.network).to(DEVICE).eval()
    plain = plain.with_dropout() if passes else plain

    @torch.inference_mode()
    def predict() -> torch.Tensor:
        chunks = windows.to(DEVICE).repeat(max(passes, 1), 1).split(_PLAIN_CHUNK)
        return torch.cat([plain(chunk, False) for chunk in chunks]).cpu()

    return predict


def fast_prediction(way: str, count: int) -> Work:
    """On one core. The baseline is the same network in float32."""
    torch.set_num_threads(1)
    predictor, windows = _predictor(make_task("fast", way)), strain(count).numpy()
    return lambda: predictor.estimate(windows)


def _predictor(task: Regression) -> Predictor:
    settings, content = task.settings, {"state_dict": task.state_dict()}
    checkpoint = Checkpoint(
        Path(), task.record, "regress", settings.model, settings.protocol, None, None, content
    )
    return Predictor(checkpoint, settings.trainer)
