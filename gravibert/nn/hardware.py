"""Which device to compute on, in which number format, and how much at once."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from gravibert.errors import GravibertError, require
from gravibert.settings import Trainer

# The size of one pass. On a CPU, it is small enough for the memory and the caches.
_GPU_TOKENS = 131_072
_CPU_TRAINING_TOKENS = 8192
_CPU_PREDICTION_TOKENS = 2048
_MAX_SIGNALS = 2048


def choose_device(name: str = "auto") -> torch.device:
    """The device of this name. A GPU that is asked for must be there.

    Args:
        name: `cpu`, `cuda`, or `auto` for a GPU if there is one.
    """
    device = torch.device(name if name != "auto" else "cuda" if torch.cuda.is_available() else "cpu")
    require(device.type != "cuda" or torch.cuda.is_available(), "cuda was asked for, but torch finds no GPU")
    return device


def autocast(device: torch.device, precision: str = "auto") -> torch.autocast:
    """The context that a network runs in: float16 under `16-mixed`, bfloat16 if `uses_bf16`, else float32.

    Args:
        device: Where the network runs.
        precision: `bf16`, `float32`, `16-mixed` or `auto`.
    """
    if precision == "16-mixed":
        return torch.autocast(device.type, torch.float16)
    return torch.autocast(device.type, torch.bfloat16, enabled=uses_bf16(device, precision))


def uses_bf16(device: torch.device, precision: str = "auto") -> bool:
    """Whether a network computes in bfloat16.

    `auto` takes it only where the hardware has it, since emulating it is far slower than float32.

    Args:
        device: Where the network runs.
        precision: `bf16`, `float32`, `16-mixed` or `auto`.
    """
    if precision != "auto":
        return precision == "bf16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def signals_per_pass(hardware: Trainer, tokens: int, training: bool) -> int:
    """How many signals go through a network at once, unless the device's memory allows fewer.

    Args:
        hardware: Its `micro_batch`, if set, is the answer. Otherwise its `accelerator` decides.
        tokens: The number of tokens that the front end makes of one signal.
        training: Whether the pass is one of training, for which a CPU does best with more signals.
    """
    if choose_device(hardware.accelerator).type == "cuda":
        budget = _GPU_TOKENS
    else:
        budget = _CPU_TRAINING_TOKENS if training else _CPU_PREDICTION_TOKENS
    return hardware.micro_batch or min(max(budget // tokens, 1), _MAX_SIGNALS)


@contextmanager
def memory_advice() -> Iterator[None]:
    """A context that turns the GPU's running out of memory into an error that says what to change."""
    try:
        yield
    except torch.OutOfMemoryError:
        raise GravibertError("the GPU is out of memory; set trainer.micro_batch=32, or lower") from None


def describe(device: torch.device, precision: str = "auto") -> str:
    """The hardware and the number format in words, as they should stand beside a timing.

    Args:
        device: Where the network runs.
        precision: `bf16`, `float32`, `16-mixed` or `auto`.
    """
    cpu = f"{torch.cpu.get_capabilities()['cpu_name']}, {torch.get_num_threads()} thread(s)"
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else cpu
    wide = "float16" if precision == "16-mixed" else "float32"
    return f"{name}, {'bfloat16' if uses_bf16(device, precision) else wide}"
