"""A verified posterior for one event: `python -m gravibert.infer 'strain=[F,F]' gps=T`."""

from gravibert.cli import command
from gravibert.events.settings import Infer


def main(settings: Infer) -> None:
    """Run the command with the settings that Hydra has composed."""
    from gravibert.events.run import infer  # torch and bilby take seconds, which `--help` should not pay

    infer(settings)


if __name__ == "__main__":
    command("infer", Infer, main)
