"""Writing the paper's tables and figures, and logging them."""

from pathlib import Path

import yaml

from gravibert.paper import figures, formats, tables
from gravibert.paper.results import SavedResults
from gravibert.settings import Tables
from gravibert.training.tracking import tracked


def publish(settings: Tables) -> Path:
    """Write the paper's tables and figures, log them to W&B, and return the folder that holds them.

    Args:
        settings: Names the `results` and the `published` values. The files go into a folder in `out_dir` that
            has the name of the results' folder.
    """
    results = SavedResults(Path(settings.results).expanduser())
    published = yaml.safe_load(Path(settings.published).expanduser().read_bytes())
    built, drawn = tables.build(results, published), figures.draw(results)
    folder = Path(settings.out_dir).expanduser() / results.folder.resolve().name
    formats.write(folder, built, drawn)
    with tracked(settings.logger, folder, "tables", results.scale) as run:
        if run is not None:
            import wandb

            run.log(
                {f"tables/{table.key}": wandb.Table(dataframe=table.text().reset_index()) for table in built}
                | {f"figures/{each.key}": wandb.Image(str(folder / each.file_name)) for each in drawn}
            )
    return folder
