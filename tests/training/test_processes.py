"""Data-parallel training, in two processes on one node and on two nodes on loopback."""

import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from gravibert.data.signals import Dataset
from gravibert.report.run import read_metrics
from gravibert.tasks.regression import Regression
from gravibert.trained.checkpoint import read_checkpoint


def test_two_nodes_give_what_two_processes_give_on_the_whole_validation_set(
    shell, small, configure, tmp_path
):
    settings = (
        *small,
        "val_size=5",
        "trainer.precision=float32",
        "optim.batch_size=7",
        "trainer.micro_batch=3",
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        where = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1])}

    def node(rank):
        flags = "+trainer.num_nodes=2", "run_dir=nodes"
        return shell("train", *settings, *flags, NODE_RANK=str(rank), GLOO_SOCKET_IFNAME="lo", **where)

    flags = "trainer.devices=2", "logger=wandb", "run_dir=one"
    with ThreadPoolExecutor(2) as pool:
        for done in shell("train", *settings, *flags, GLOO_SOCKET_IFNAME="lo"), *pool.map(node, (0, 1)):
            assert done.returncode == 0, done.stderr
    one, nodes = (read_checkpoint(tmp_path / name / "last.ckpt") for name in ("one", "nodes"))
    torch.testing.assert_close(nodes.weights(), one.weights(), atol=0, rtol=0)
    assert read_metrics(tmp_path / "nodes")["test"] == read_metrics(tmp_path / "one")["test"]

    logged, task = read_metrics(tmp_path / "one")["history"][-1], Regression(configure(*settings))
    one.restore(task.network)
    batch = Dataset(task.settings).open("val").batch(np.arange(5))
    outputs = task.network.eval()(batch.strain).detach()
    error = task.network.scaler.inverse(outputs[:, 0]) - batch.parameters
    assert logged["val/mae/mass_1"] == pytest.approx(error[:, 0].abs().mean().item(), rel=1e-4)
    assert logged["val/loss"] == pytest.approx(task.network.loss(outputs, batch.parameters).item(), rel=1e-4)
