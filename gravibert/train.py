"""`python -m gravibert.train +experiment=NAME`: pretrain, fine-tune or train from scratch."""

from gravibert.cli import command, overrides
from gravibert.settings import Train


def run(settings: Train) -> None:
    from gravibert.report.run import show
    from gravibert.training.fit import train

    show(train(settings, overrides()))


if __name__ == "__main__":
    command("train", Train, run)
