"""A first answer for one event: `python -m gravibert.predict 'strain=[F,F]' gps=T`, or `event=GW150914`."""

from gravibert.cli import command
from gravibert.events.settings import Predict


def main(settings: Predict) -> None:
    """Run the command with the settings that Hydra has composed."""
    from gravibert.events.run import predict  # torch and bilby take seconds, which `--help` should not pay

    predict(settings)


if __name__ == "__main__":
    command("predict", Predict, main)
