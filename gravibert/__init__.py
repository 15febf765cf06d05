"""Parameters of black-hole mergers from gravitational-wave strain."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Collection, Mapping, Sequence
    from pathlib import Path

    from gravibert.events.prediction import Prediction
    from gravibert.trained.predictor import Predictor

__version__ = "0.3.0"


def load(
    checkpoint: str | Path, device: str = "auto", precision: str = "auto", compile: bool = False
) -> Predictor:
    """Open a trained model, ready to `predict`. Nothing in the file is executed.

    The options are those of the `trainer` settings `accelerator`, `precision` and `compile`.
    """
    from gravibert.settings import Trainer
    from gravibert.trained.checkpoint import (
        read_checkpoint,  # torch takes a second, which `--help` should not pay
    )
    from gravibert.trained.predictor import Predictor

    return Predictor(read_checkpoint(checkpoint), Trainer(device, precision=precision, compile=compile))


def predict_event(
    strain: Mapping[str, Any] | Sequence[Any],
    gps: float,
    psd: Sequence[str | Path] = (),
    checkpoint: str | Path | None = None,
    samples: int = 5000,
    seed: int = 0,
    overrule: Collection[str] = (),
) -> Prediction:
    """The network's posterior for a merger near `gps`, as `python -m gravibert.predict` gives it.

    Args:
        strain: A `TimeSeries` of gwpy or pycbc for each detector: in a dict by detector, or in a list if
            their names say which detector each is from.
        gps: The merger time, to 0.5 s.
        psd: A noise curve's file or name for each series. By default, the noise is estimated from the strain.
        checkpoint: A posterior network's file or run folder. By default, the one that comes with gravibert.
        samples: The number of posterior samples.
        seed: Sets their draw.
        overrule: The names of the checks that may fail. The result lists those that did as `overruled`.

    Returns:
        A `Prediction` with `samples`, a DataFrame, or else with a `reason` why there are none.
    """
    from gravibert.data.segment import load_curves, strains_of
    from gravibert.events.inputs import event_for_network
    from gravibert.events.prediction import load_network, predict

    strains, curves, network = strains_of(strain, float(gps)), load_curves(psd), load_network(checkpoint)
    event = event_for_network(strains, curves, float(gps), network, overrule)
    return predict(event.segment, network, samples, seed, overrule, event.candidate)
