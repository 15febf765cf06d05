"""A trained posterior network, ready to sample."""

from pathlib import Path

import pandas as pd
import torch
from torch import Tensor

from gravibert.errors import InputError
from gravibert.nn.frontends.coincident import Trigger
from gravibert.nn.heads.flow import INFERRED, PosteriorNetwork
from gravibert.physics.templates import derived
from gravibert.settings.components import require_imported
from gravibert.trained.checkpoint import Checkpoint
from gravibert.trained.domain import stored_domain

SHIPPED = Path(__file__).parent / "models" / "lvk.ckpt"
"""The network that comes with gravibert."""

_MOST_ROUNDS = 20  # of drawing again, to replace the samples that fell outside the prior


class Amortised:
    """A posterior network that was trained once and answers any event in its domain.

    It runs on the CPU, in float32, because one event is too little work for a GPU.

    Attributes:
        domain: The prior's bounds, the window and the detectors that the checkpoint stores.
        observing: The noise curves and the range of SNRs that it was trained on.
        approximant: The waveform model that it was trained on.
    """

    def __init__(self, checkpoint: Checkpoint) -> None:
        if checkpoint.task != "posterior" or checkpoint.flow is None or checkpoint.observing is None:
            raise InputError(
                f"{checkpoint.path} gives no posterior; train one with +experiment=posterior_lvk"
            )
        require_imported(checkpoint.model.front_end, checkpoint.path)
        self.checkpoint, self.observing = checkpoint, checkpoint.observing
        self.approximant = checkpoint.settings["approximant"]
        self.domain = stored_domain(checkpoint)
        self.network = PosteriorNetwork(
            checkpoint.model, checkpoint.protocol, checkpoint.flow, self.domain.bounds
        )
        checkpoint.restore(self.network)
        self.network.eval().requires_grad_(False)
        torch.broadcast_shapes((1,), (1,))  # imports sympy, which the first event should not wait for

    @torch.inference_mode()
    def search(self, windows: Tensor) -> Trigger:
        """What the network's matched filters find in each of a batch of windows."""
        return self.network.filters.search(windows)[0]

    @torch.inference_mode()
    def sample(self, window: Tensor, count: int, seed: int = 0) -> tuple[Tensor, float]:
        """Posterior samples `(count, INFERRED)` inside the stored bounds, and the observed network SNR.

        Args:
            window: A batch of one window, as `gravibert.data.lvk.window.window_of` cuts it.
            count: How many samples are wanted. There are fewer if almost all fall outside the bounds.
            seed: Sets the draw. torch's global generator is left as it was.
        """
        trigger, features = self.network.filters.search(window)
        flow, centre, scale = self.network.posterior(trigger, features)
        low, high = torch.tensor(list(self.domain.bounds.values())).T
        kept = torch.empty(0, len(INFERRED))
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)  # `torch.manual_seed` takes a second at first
            for _ in range(_MOST_ROUNDS):
                unbounded = centre + scale * flow.sample((count + count // 16,))
                draws = self.network.coordinates.bounded(unbounded)[:, 0]
                kept = torch.cat([kept, draws[((draws >= low) & (draws <= high)).all(dim=1)]])
                if len(kept) >= count:
                    break
        return kept[:count], float(trigger.snr)


def named(draws: Tensor, origin: float = 0.0) -> pd.DataFrame:
    """A table of samples under bilby's names, with the component masses and `chi_eff` added.

    Args:
        draws: Samples `(n, INFERRED)`.
        origin: The GPS time from which their `geocent_time` is counted.
    """
    columns = dict(zip(INFERRED, draws.double().numpy().T, strict=True))
    columns["geocent_time"] = columns["geocent_time"] + origin
    return pd.DataFrame(columns | derived(columns))
