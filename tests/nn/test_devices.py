"""The path that a GPU takes, without one.

A tensor on torch's `meta` device has a shape and no values. It is not on the CPU, so the networks take the
branches that they take on a GPU, and any step that would have to wait for a GPU's values fails.
"""

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from gravibert.physics import noise
from gravibert.tasks.optim import make_optimizer
from gravibert.training.fit import make_task
from gravibert.training.plan import plan_training

aten = torch.ops.aten

LVK = ["+experiment=posterior_lvk", "protocol.count=40", "val_size=2", "test_size=2"]
ONE_DETECTOR = [
    "task=regress model=paper",
    "task=regress model=compact",
    "task=regress model=fast",
    "task=pretrain model=compact",
    "task=pretrain model=fast",
    "task=denoise model=compact",
]
CASES = [f"{case} protocol={protocol}" for case in ONE_DETECTOR for protocol in ("blind", "paper")]
CASES += ["task=posterior protocol=lvk", "task=pretrain protocol=lvk"]


class StrictDevices(TorchDispatchMode):
    """Refuses to mix devices in every operation, which `meta` by itself does in only some.

    With `masks`, it also selects by a boolean mask, whose values `meta` lacks, as if half of it were set.
    """

    def __init__(self, masks):
        super().__init__()
        self.masks = masks

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        devices = {each.device.type for each in tensors if each.is_meta or each.dim()}  # CPU scalars may mix
        assert len(devices) < 2 or operation is aten.copy_.default, f"{operation} got a tensor on the CPU"
        if self.masks and devices == {"meta"}:
            if operation is aten.nonzero.default:
                return self.positions(args[0])
            if operation in (aten.index.Tensor, aten.index_put.default) and is_mask(args[1][0]):
                args = (args[0], self.positions(args[1][0]).unbind(1), *args[2:])
        return operation(*args, **kwargs or {})

    def positions(self, mask):
        return mask.new_empty((mask.numel() // 2, mask.dim()), dtype=torch.long)


def is_mask(index):
    return index is not None and index.dtype == torch.bool


class RealEnds(TorchDispatchMode):
    """cuFFT's inverse real transform is undefined unless the first and last frequencies are real."""

    calls = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if operation is aten._fft_c2r.default:
            self.calls += 1
            assert not args[0][..., [0, -1]].imag.any()
        return operation(*args, **kwargs or {})


@pytest.fixture
def make(configure, small):
    """A case's task, as yet unfitted, and its data set."""

    def made(case):
        settings = configure(*(LVK if "lvk" in case else small), *case.split(), "trainer=cpu")
        return make_task(settings), plan_training(settings).dataset

    return made


@pytest.fixture
def step(monkeypatch):
    """Take one training step on `meta`. That device has no autocast, so the CPU's stands in for it."""
    autocast, is_enabled = torch.autocast, torch.is_autocast_enabled
    monkeypatch.setattr(torch, "autocast", lambda _, *args, **kwargs: autocast("cpu", *args, **kwargs))
    monkeypatch.setattr(torch, "is_autocast_enabled", lambda _="cpu": is_enabled("cpu"))

    def take(task, batch, masks=False):
        task, batch = task.to("meta"), batch.to("meta")
        optimizer = make_optimizer(task.network, task.settings.optim)
        with StrictDevices(masks):
            loss = task.loss(batch)
            loss.backward()
            optimizer.step()
        return loss

    return take


@pytest.mark.parametrize("case", CASES)
def test_every_task_takes_a_step_off_the_cpu(make, step, case):
    task, dataset = make(case)
    # Pretraining scores only the hidden tokens, and zuko's couplings split the parameters by a mask.
    loss = step(task, dataset.stand_in(2), masks="pretrain" in case or "posterior" in case)
    assert loss.is_meta and loss.shape == ()
    assert all(each.grad.is_meta for each in task.parameters() if each.requires_grad)  # as DDP demands


@pytest.mark.parametrize("name", ["frequencies", "kernels", "basis"])
def test_a_tensor_left_on_the_cpu_fails_the_step(make, step, name):
    task, dataset = make("task=regress model=fast")
    front = task.backbone.extractor
    setattr(front, name, front._buffers.pop(name))  # a plain attribute, which `.to` does not move
    with pytest.raises(AssertionError, match="got a tensor on the CPU"):
        step(task, dataset.stand_in(2))


@pytest.mark.parametrize(
    "case", ["task=regress model=compact", "task=regress model=fast", "task=posterior protocol=lvk"]
)
def test_inverse_transforms_get_only_what_cufft_defines(make, case):
    task, dataset = make(case)
    with RealEnds() as watch:
        task.adapt(training := dataset.open("train"), from_scratch=True)
        task.loss(training.batch(np.arange(2)))
    assert watch.calls


def test_real_ends_change_neither_the_series_nor_the_spectrum():
    white = noise.white_noise((3, 257), np.random.default_rng(0))
    before = white.clone()
    assert torch.equal(noise.white_series(white), 16 * torch.fft.irfft(before))
    with RealEnds():
        strain = noise.colour(white, torch.ones(257))
    assert torch.equal(strain, torch.fft.irfft(before)) and torch.equal(white, before)
    assert torch.equal(noise.colour(white.real, torch.ones(257)), torch.fft.irfft(white.real))


def test_a_gpu_searches_absent_detectors_to_the_same_result(make, monkeypatch):
    task, dataset = make("task=posterior protocol=lvk")
    task.adapt(training := dataset.open("train"), from_scratch=True)
    front, windows = task.backbone.extractor, training.batch(np.arange(20)).strain
    windows[::2, 0] = windows[::3, 2] = 0
    expected = front.search(windows)
    monkeypatch.setattr(torch.Tensor, "is_cpu", False)
    torch.testing.assert_close(front.search(windows), expected, atol=1e-3, rtol=1e-4)
