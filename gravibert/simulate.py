"""`python -m gravibert.simulate`: fill the cache ahead of training. It takes the same settings."""

from gravibert.cli import command
from gravibert.settings import Train


def run(settings: Train) -> None:
    from gravibert.data.signals import PARTS, Dataset
    from gravibert.runs.simulation import simulate

    print(f"Waveforms: {simulate(Dataset(settings), PARTS, settings.floor).resolve()}")


if __name__ == "__main__":
    command("train", Train, run)
