import re
from pathlib import Path

import pytest
import yaml

from gravibert.settings import essential
from gravibert.storage.folder import flatten

ROOT = Path(__file__).parents[2]
PUBLISHED = yaml.safe_load((ROOT / "experiments/published.yaml").read_bytes())
PAPER = ROOT.parent / "shared/papers/gravibert.txt"
needs_paper = pytest.mark.skipif(not PAPER.exists(), reason="the paper's text is not beside the checkout")

# How the paper's Table 10 words each setting.
WORDING = {
    "optim.name": "Optimiser",
    "optim.lr": "Learning Rate",
    "optim.weight_decay": "Weight Decay",
    "optim.warmup": "Warmup Ratio",
    "optim.batch_size": "Batch Size",
    "optim.epochs": "Max Epochs",
    "masking.ratio": "Masking Ratio",
    "masking.mean_length": "Mean Masked Length",
    "model.inception.stem_channels": "Stem Channels",
    "model.inception.modules_per_block": "Modules per Block",
    "model.inception.bottleneck": "Bottleneck Channels",
    "model.inception.kernels": "Kernel Sizes",
    "model.inception.branch_channels": "Filters per Branch",
    "model.width": "Model Dimension",
    "model.layers": "Num. Layers",
    "model.heads": "Num. Heads",
    "model.feedforward": "Feed-forward Dim.",
    "model.dropout": "Dropout Rate",
    "model.head_widths": "Hidden Dims",
}


def lines_of(table):
    text = PAPER.read_text().split(f"\nTable {table}: ")[1]
    return re.split(r"\n(?:Table|Figure) \d+: ", text)[0].splitlines()[1:]


@needs_paper
@pytest.mark.parametrize("table", range(1, 10))
def test_each_cell_is_the_papers(table):
    ours = [
        row
        for key, each in PUBLISHED.items()
        if key.rstrip("ab") == str(table)
        for row in each["rows"].values()
    ]
    plain = [re.sub(r"±\S+ \S+|%\S+ \S+", "", line).split()[-len(ours[0]) :] for line in lines_of(table)]
    numeric = [row for row in plain if len(row) == len(ours[0]) and re.fullmatch(r"[-\d.]+", "".join(row))]
    assert ours == [[float(word) for word in row] for row in numeric]


@needs_paper
def test_table_10_and_the_scaling_law_are_the_papers():
    pretraining, training = "\n".join(lines_of(10)).split("Fine-tuning and Training from scratch")
    for key, (value,) in PUBLISHED["10"]["rows"].items():
        stage, setting = key.split(": ")
        line = (
            (pretraining if stage == "pretraining" else training).split(WORDING[setting])[1].splitlines()[0]
        )
        line = re.sub(r"\(.*?\)", "", re.sub(r"(\d)×.*\^\{(-\d)\}", r"\1e\2", line)).strip()  # noqa: RUF001
        assert (line if isinstance(value, str) else float(line)) == value, key
    for row, (alpha,) in PUBLISHED["eq22"]["rows"].items():
        assert rf"{alpha},&\text{{for SNR = {row[-2:]}}}" in PAPER.read_text()


def test_the_papers_experiments_have_its_settings(configure):
    stages = {"pretraining": "pretrain_et", "training": "finetune_et"}
    ours = flatten({stage: essential(configure(f"+experiment={name}")) for stage, name in stages.items()})
    for key, (value,) in PUBLISHED["10"]["rows"].items():
        assert ours[key.replace(": ", ".")] == yaml.safe_load(f"{value}".lower()), key
