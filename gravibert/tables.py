"""`python -m gravibert.tables results=D`: one table of a folder of runs, or the paper's tables."""

from pathlib import Path

from gravibert.cli import command
from gravibert.settings import Tables


def run(settings: Tables) -> None:
    """Print and write the tables of a folder, from saved results alone.

    Args:
        settings: Its `results` is any folder of runs. One that has `scale.json` holds the results of the
            paper's sweeps, and gives the paper's tables and figures.
    """
    results = Path(settings.results).expanduser()
    if (results / "scale.json").exists():
        from gravibert.paper.publishing import publish

        folder = publish(settings)
        print((folder / "tables.md").read_text(encoding="utf-8"))
        print(f"Page: {(folder / 'tables.html').resolve()}")
    else:
        from gravibert.report.comparison import compare

        print(table := compare(results))
        for path in table.write(Path(settings.out_dir).expanduser() / results.resolve().name):
            print(f"Written: {path.resolve()}")


if __name__ == "__main__":
    command("tables", Tables, run)
