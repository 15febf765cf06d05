"""A trained posterior network, ready to sample."""

from pathlib import Path

import pandas as pd
import torch
from torch import Tensor

from gravibert.errors import InputError
from gravibert.nn.frontends.coincident import Trigger
from gravibert.nn.heads.flow import PosteriorNetwork, bounded
from gravibert.physics.parameters import BOUNDS
from gravibert.physics.templates import derived
from gravibert.trained.checkpoint import Checkpoint

SHIPPED = Path(__file__).parent / "models" / "lvk.ckpt"

_LOW, _HIGH = torch.tensor(list(BOUNDS.values())).T
_ROUNDS = 20


class Amortised:
    """It runs on the CPU, in float32: one event is too little work for anything else."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        if checkpoint.task != "posterior" or checkpoint.flow is None or checkpoint.observing is None:
            raise InputError(
                f"{checkpoint.path} gives no posterior; train one with +experiment=posterior_lvk"
            )
        self.checkpoint, self.observing = checkpoint, checkpoint.observing
        self.approximant = checkpoint.settings["approximant"]
        self.network = PosteriorNetwork(checkpoint.model, checkpoint.protocol, checkpoint.flow)
        checkpoint.restore(self.network)
        self.network.eval().requires_grad_(False)
        torch.broadcast_shapes((1,), (1,))  # imports sympy, which the first event should not wait for

    @torch.inference_mode()
    def search(self, windows: Tensor) -> Trigger:
        return self.network.filters.search(windows)[0]

    def in_range(self, trigger: Trigger) -> Tensor:
        return trigger.within(self.observing)

    @torch.inference_mode()
    def sample(self, window: Tensor, count: int, seed: int = 0) -> tuple[Tensor, float]:
        """Draws `(count, BOUNDS)` for a batch of one window, and its observed SNR.

        There are fewer if almost all fall outside the prior.
        """
        trigger, features = self.network.filters.search(window)
        flow, centre, scale = self.network.posterior(trigger, features)
        kept = torch.empty(0, len(BOUNDS))
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)  # `torch.manual_seed` takes a second at first
            for _ in range(_ROUNDS):
                draws = bounded(centre + scale * flow.sample((count + count // 16,)))[:, 0]
                kept = torch.cat([kept, draws[((draws >= _LOW) & (draws <= _HIGH)).all(dim=1)]])
                if len(kept) >= count:
                    break
        return kept[:count], float(trigger.snr)


def named(draws: Tensor, origin: float = 0.0) -> pd.DataFrame:
    """Under bilby's names, with the masses and `chi_eff` that follow. `origin` is added to the time."""
    columns = dict(zip(BOUNDS, draws.double().numpy().T, strict=True))
    columns["geocent_time"] = columns["geocent_time"] + origin
    return pd.DataFrame(columns | derived(columns))
