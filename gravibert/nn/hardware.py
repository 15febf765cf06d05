"""Which device to compute on, in which number format, and how much at once."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from gravibert.errors import GravibertError, require
from gravibert.settings import Trainer


def choose_device(name: str = "auto") -> torch.device:
    device = torch.device(name if name != "auto" else "cuda" if torch.cuda.is_available() else "cpu")
    require(device.type != "cuda" or torch.cuda.is_available(), "cuda was asked for, but torch finds no GPU")
    return device


def autocast(device: torch.device, precision: str = "auto") -> torch.autocast:
    """The context that a network runs in."""
    if precision == "16-mixed":
        return torch.autocast(device.type, torch.float16)
    return torch.autocast(device.type, torch.bfloat16, enabled=uses_bf16(device, precision))


def uses_bf16(device: torch.device, precision: str = "auto") -> bool:
    """`auto` takes bfloat16 only where the hardware has it; emulated, it is far slower than float32."""
    if precision != "auto":
        return precision == "bf16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def signals_per_pass(hardware: Trainer, tokens: int, training: bool) -> int:
    """How many signals go through a network at once: on a CPU, few enough for its memory and caches."""
    budget = 131_072 if choose_device(hardware.accelerator).type == "cuda" else 8192 if training else 2048
    return hardware.micro_batch or min(max(budget // tokens, 1), 2048)


@contextmanager
def memory_advice() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise GravibertError("the GPU is out of memory; set trainer.micro_batch=32, or lower") from None


def describe(device: torch.device, precision: str = "auto") -> str:
    """The hardware, as it should stand beside a timing."""
    cpu = f"{torch.cpu.get_capabilities()['cpu_name']}, {torch.get_num_threads()} thread(s)"
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else cpu
    wide = "float16" if precision == "16-mixed" else "float32"
    return f"{name}, {'bfloat16' if uses_bf16(device, precision) else wide}"
