"""A trained model, as a notebook uses it."""

from collections.abc import Iterable
from functools import cached_property
from numbers import Integral

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from gravibert.errors import InputError, require
from gravibert.nn.hardware import autocast, choose_device, signals_per_pass, uses_bf16
from gravibert.nn.heads.regressor import Regressor
from gravibert.physics.parameters import LEVELS, PARAMETERS
from gravibert.settings import MAX_PASSES, Trainer
from gravibert.trained.checkpoint import Checkpoint, require_regression
from gravibert.trained.scope.checks import Checks, check_names
from gravibert.trained.scope.record import scope_of
from gravibert.trained.training_data import peak_range


class Predictor:
    """Parameters from raw strain. The preprocessing and the training range come with the checkpoint.

    Args:
        checkpoint: Of a regression.
        hardware: The device, the precision, the size of a pass, and whether to compile.

    Attributes:
        targets: The names of the parameters that it predicts.
        columns: Those of an answer, before `reason`.
    """

    def __init__(self, checkpoint: Checkpoint, hardware: Trainer) -> None:
        require_regression(checkpoint)
        self.settings, self.protocol = checkpoint.settings, checkpoint.protocol
        self._checkpoint = checkpoint
        self.device, self.precision = choose_device(hardware.accelerator), hardware.precision
        self.targets = list(checkpoint.settings.get("targets") or PARAMETERS)
        self._simulated, self._peaks = "dataset" not in checkpoint.settings, peak_range(checkpoint)
        network = Regressor(checkpoint.model, checkpoint.protocol, len(self.targets))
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
        self.columns = pd.Index([name + suffix for suffix in suffixes for name in self.targets])

    def predict(
        self, strain: ArrayLike, passes: int = 100, seed: int = 0, overrule: str | Iterable[str] = ()
    ) -> pd.DataFrame:
        """A row for each window of `strain`, `(n, samples)` in physical units: each parameter and its `_std`.

        A model with quantiles gives medians and calibrated intervals (`_lower68` ... `_upper90`); `_std` is
        half the 68% interval. Any other gives the mean and spread of so many MC-dropout `passes` (eq. 21),
        which understate the error. With `passes=0`, dropout is off and `_std` is NaN.

        A window that shows itself to be unlike the training data gets NaN, and the column `reason` names
        the check that it failed and says why. For the other windows, `reason` is empty.

        `overrule` names checks that are not to refuse a window: `noise`, `glitch`, `signal`, `placement`,
        `masses` or `snr`. A further column, `overruled`, then holds what those checks found in each window.
        """
        overruled = check_names(overrule)
        windows, unusable = self._windows(strain)
        answers = self._answers(windows, passes, seed)
        faults = self._checks.faults(windows, skip=unusable)
        reasons = {row: f"strain: it {fault}" for row, fault in unusable.items()}
        for row, found in faults.items():
            reasons[row] = next((text for name, text in found.items() if name not in overruled), "")
        answers.iloc[[row for row, reason in reasons.items() if reason]] = np.nan
        answers["reason"] = [reasons.get(row, "") for row in answers.index]
        if overruled:
            answers["overruled"] = [
                " | ".join(text for name, text in faults.get(row, {}).items() if name in overruled)
                for row in answers.index
            ]
        answers.attrs = {"overrule": overruled, "unchecked": self._checks.unchecked}
        return answers

    def estimate(self, strain: ArrayLike, passes: int = 100, seed: int = 0) -> pd.DataFrame:
        """The numbers of `predict` without its checks, to score a model where the truth is known."""
        windows, unusable = self._windows(strain)
        if unusable:
            raise InputError(f"row {min(unusable)} of strain {unusable[min(unusable)]}")
        return self._answers(windows, passes, seed)

    @cached_property
    def _checks(self) -> Checks:
        whitening = self.network.backbone.extractor.whitening.cpu()
        scope = scope_of(self._checkpoint, whitening) if self._simulated else None
        return Checks(self.protocol, scope, raw=not len(whitening))

    def _answers(self, windows: Tensor, passes: int, seed: int) -> pd.DataFrame:
        require(
            isinstance(passes, Integral) and 0 <= passes <= MAX_PASSES,
            f"passes must be a whole number from 0 to {MAX_PASSES:,}, not {passes!r}",
        )
        chunks = windows.split(self._chunk)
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

    def _windows(self, strain: ArrayLike) -> tuple[Tensor, dict[int, str]]:
        """The strain as a tensor, and what is wrong with each row that no network could read.

        Such a row is replaced by a constant, so that the other rows keep their draws of dropout.
        """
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
        units = "physical units, near 1e-22" if self._simulated else "the units of the training data"
        faults = {
            "holds NaN or infinity": ~np.isfinite(peak),
            "is all zeros": peak == 0,
            f"is not in {units}; do not scale or whiten it": peak.clip(*self._peaks) != peak,
            "ends in zeros, but this model was trained without padding": ~array[:, -4:].any(axis=1)
            & (self._simulated and not self.protocol.padded),
        }
        unusable = {int(row): fault for fault in reversed(faults) for row in np.flatnonzero(faults[fault])}
        if unusable:
            array = np.where(np.any(list(faults.values()), axis=0)[:, None], self._peaks[0], array)
        return torch.from_numpy(np.require(array, np.float32, ["C", "W"])), unusable


def for_inference(network: Regressor, device: torch.device, precision: str) -> Regressor:
    """Freeze a network, and cast its weights once, where autocast would at every call."""
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    network.eval().requires_grad_(False)
    if uses_bf16(device, precision):
        for module in network.modules():
            if isinstance(module, nn.Linear | nn.Conv2d) and module is not network.output:
                module.bfloat16()
    return network
