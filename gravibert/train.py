"""`python -m gravibert.train +experiment=NAME`: pretrain, fine-tune or train from scratch."""

from gravibert.cli import command, overrides
from gravibert.settings import Train


def run(settings: Train) -> float | None:
    """Train, print the test scores, and return the validation `metric`, which a Hydra sweeper optimises."""
    from gravibert.report.run import best_validation, show
    from gravibert.training.fit import train
    from gravibert.training.trainer import cluster_of

    folder = train(settings, overrides())
    if cluster_of(settings).node_rank() > 0:
        return None
    show(folder)
    return best_validation(folder, settings.metric)


if __name__ == "__main__":
    command("train", Train, run)
