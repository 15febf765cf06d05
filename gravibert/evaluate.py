"""`python -m gravibert.evaluate checkpoint=F`: score a model on any detector, approximant or SNR."""

from gravibert.cli import command
from gravibert.settings import Evaluate


def run(settings: Evaluate) -> None:
    """Score the checkpoint, and print the scores."""
    from gravibert.report.run import show
    from gravibert.training.evaluation import evaluate

    show(evaluate(settings))


if __name__ == "__main__":
    command("evaluate", Evaluate, run)
