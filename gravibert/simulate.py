"""`python -m gravibert.simulate`: fill the cache ahead of training. It takes the same settings."""

from gravibert.cli import command
from gravibert.errors import require
from gravibert.settings import Train


def run(settings: Train) -> None:
    """Simulate the waveforms that a training run with these settings needs, and print their folder."""
    from gravibert.data.corpus import PARTS
    from gravibert.data.signals import Dataset
    from gravibert.training.simulation import simulate

    require(settings.observing is None, "protocol=lvk is simulated during training, and has no cache to fill")
    require(settings.dataset is None, "a data set of your own has no cache to fill")
    print(f"Waveforms: {simulate(Dataset(settings), PARTS, settings.floor).resolve()}")


if __name__ == "__main__":
    command("train", Train, run)
