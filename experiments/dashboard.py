"""`make dashboard`: a W&B workspace of the paper's comparisons, with runs grouped by sweep."""

import argparse
import sys
from typing import Any

import wandb
import wandb_workspaces.reports.v2 as panels
import wandb_workspaces.workspaces as workspaces

from gravibert.physics.parameters import LEVELS, PARAMETERS
from gravibert.training.tracking import choose_mode


def workspace(entity: str, project: str) -> workspaces.Workspace:
    def lines(*metrics: str, x: str = "trainer/global_step") -> list[panels.LinePlot]:
        return [panels.LinePlot(title=metric, x=x, y=[metric], log_y=True) for metric in metrics]

    def bars(*kinds: str) -> list[panels.BarPlot]:
        titles = {f"{name}: {', '.join(kinds)}": name for name in PARAMETERS}
        return [
            panels.BarPlot(title=title, metrics=[f"test/{kind}/{name}" for kind in kinds])
            for title, name in titles.items()
        ]

    sections: dict[str, list[Any]] = {
        "Convergence (Tables 1, 5 and 8)": lines("val/loss", x="_runtime")
        + lines("val/loss", "train/loss", "train/lr"),
        "Test error beside the Bayes floor (Tables 2, 4, 6 and 7)": bars("mae", "floor"),
        "Test R2": bars("r2"),
        "Coverage of the intervals": bars(*(f"coverage_{level}" for level in LEVELS)),
        "Validation error": lines(*(f"val/mae/{name}" for name in PARAMETERS)),
        "Pretraining": lines("val/target_variance"),
    }
    return workspaces.Workspace(
        entity=entity,
        project=project,
        name="The paper's comparisons",
        sections=[
            workspaces.Section(name=name, panels=each, is_open=True) for name, each in sections.items()
        ],
        runset_settings=workspaces.RunsetSettings(
            groupby=[workspaces.Config("snr"), workspaces.Config("size"), workspaces.Metric("Group")]
        ),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entity", help="by default, that of your key")
    parser.add_argument("--project", default="gravibert")
    options = parser.parse_args()
    if choose_mode("auto") != "online":
        sys.exit("error: a dashboard lives on the W&B server; run `wandb login`, and unset WANDB_MODE")
    print(workspace(options.entity or str(wandb.Api().default_entity), options.project).save().url)


if __name__ == "__main__":
    main()
