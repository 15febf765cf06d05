"""`python -m gravibert.tables results=D`: the paper's tables and figures, from saved results alone."""

from gravibert.cli import command
from gravibert.settings import Tables


def run(settings: Tables) -> None:
    from gravibert.paper.publishing import publish

    folder = publish(settings)
    print((folder / "tables.md").read_text(encoding="utf-8"))
    print(f"Page: {(folder / 'tables.html').resolve()}")


if __name__ == "__main__":
    command("tables", Tables, run)
