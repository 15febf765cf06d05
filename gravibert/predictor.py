"""A trained model, as a notebook uses it."""

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from gravibert.checkpoint import Checkpoint, require_regression
from gravibert.errors import InputError, require
from gravibert.nn.hardware import autocast, choose_device, signals_per_pass, uses_bf16
from gravibert.nn.regressor import Regressor
from gravibert.parameters import LEVELS, PARAMETERS
from gravibert.settings import Trainer

_PHYSICAL = 1e-26, 1e-14  # bounds on a window's largest sample


class Predictor:
    """Parameters from raw strain. All preprocessing comes with the checkpoint."""

    def __init__(self, checkpoint: Checkpoint, hardware: Trainer) -> None:
        require_regression(checkpoint)
        self.settings, self.protocol = checkpoint.settings, checkpoint.protocol
        self.device, self.precision = choose_device(hardware.accelerator), hardware.precision
        network = Regressor(checkpoint.model, checkpoint.protocol)
        checkpoint.restore(network)
        self.network = for_inference(network, self.device, self.precision)
        if hardware.compile:
            network.compile(mode="reduce-overhead")  # with CUDA graphs, on a GPU
            for layer in network.backbone.encoder.layers:  # which MC passes call by themselves
                layer.compile()
        self._dropouts = [each for each in network.modules() if isinstance(each, nn.Dropout) and each.p > 0]
        self._chunk = signals_per_pass(hardware, network.backbone.extractor.tokens, training=False)
        suffixes = ["", "_std"]
        if network.quantiles is not None:
            suffixes += [f"_{side}{level}" for side in ("lower", "upper") for level in LEVELS]
        self.columns = pd.Index([name + suffix for suffix in suffixes for name in PARAMETERS])

    def predict(self, strain: ArrayLike, passes: int = 100, seed: int = 0) -> pd.DataFrame:
        """A row for each window of `strain`, `(n, samples)` in physical units: each parameter and its `_std`.

        A model with quantiles gives medians and calibrated intervals (`_lower68` ... `_upper90`); `_std` is
        half the 68% interval. Any other gives the mean and spread of so many MC-dropout `passes` (eq. 21),
        which understate the error. With `passes=0`, dropout is off and `_std` is NaN.
        """
        require(passes >= 0, "passes must not be negative")
        chunks = self._checked(strain).split(self._chunk)
        with torch.inference_mode(), autocast(self.device, self.precision):
            if self.network.quantiles is None and self._dropouts and passes:
                with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
                    torch.manual_seed(seed)
                    columns = [self._sampled(chunk.to(self.device), passes) for chunk in chunks]
            else:
                columns = [self._direct(chunk.to(self.device)) for chunk in chunks]
        return pd.DataFrame(torch.cat(columns).flatten(1).double().cpu().numpy(), columns=self.columns)

    def _direct(self, strain: Tensor) -> Tensor:
        outputs, quantiles = self.network(strain), self.network.quantiles
        if quantiles is None:
            return torch.cat(
                [self.network.scaler.inverse(outputs), torch.full_like(outputs, torch.nan)], dim=1
            )
        values = self.network.scaler.inverse(quantiles.calibrated(outputs))
        std = (values[:, 1 + len(LEVELS)] - values[:, 1]) / 2
        return torch.cat([values[:, :1], std[:, None], values[:, 1:]], dim=1)

    def _sampled(self, strain: Tensor, passes: int) -> Tensor:
        """BatchNorm stays frozen, and the extractor, which has no dropout, runs once for all passes."""
        backbone = self.network.backbone
        tokens, valid = backbone.embed(strain, backbone.lengths(strain))
        try:
            for dropout in self._dropouts:
                dropout.train()
            groups = (
                torch.arange(len(strain), device=self.device).repeat_interleave(passes).split(self._chunk)
            )
            summaries = [
                backbone.encoder.summarise(tokens[i], None if valid is None else valid[i]) for i in groups
            ]
            draws = self.network.scaler.inverse(self.network.head(torch.cat(summaries))).view(
                len(strain), passes, -1
            )
        finally:
            self.network.eval()
        std = draws.std(dim=1) if passes > 1 else torch.full_like(draws[:, 0], torch.nan)
        return torch.stack([draws.mean(dim=1), std], dim=1)

    def _checked(self, strain: ArrayLike) -> Tensor:
        samples, rate = self.protocol.samples, self.protocol.sample_rate
        try:
            array = np.atleast_2d(np.asarray(strain))
        except (TypeError, ValueError):
            raise InputError(f"strain must be an array of shape (n, {samples})") from None
        require(array.dtype.kind in "fiu", f"strain must hold real numbers, not {array.dtype}")
        require(
            array.shape[1:] == (samples,) and len(array),
            f"strain must have shape (n, {samples}), at {rate} Hz, not {np.shape(strain)}",
        )
        peak = np.maximum(array.max(axis=1), -array.min(axis=1))
        faults = {
            "holds NaN or infinity": ~np.isfinite(peak),
            "is all zeros": peak == 0,
            "is not in physical units, near 1e-22; do not scale or whiten it": peak.clip(*_PHYSICAL) != peak,
            "ends in zeros, but this model was trained without padding": ~array[:, -4:].any(axis=1)
            & (not self.protocol.padded),
        }
        for fault, rows in faults.items():
            if rows.any():
                raise InputError(f"row {rows.argmax()} of strain {fault}")
        return torch.from_numpy(np.require(array, np.float32, ["C", "W"]))


def for_inference(network: Regressor, device: torch.device, precision: str) -> Regressor:
    """Freeze a network, and cast its weights once, where autocast would at every call."""
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    network.eval().requires_grad_(False)
    if uses_bf16(device, precision):
        for module in network.modules():
            if isinstance(module, nn.Linear | nn.Conv2d) and module is not network.output:
                module.bfloat16()
    return network
