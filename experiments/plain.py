"""The paper's network in stock layers and eager float32: the baseline for speed, and the tests' oracle."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gravibert.nn.encoder import sinusoids
from gravibert.nn.heads.regressor import Regressor


class InceptionModule(nn.Module):
    def __init__(self, inputs: int, branch: int) -> None:
        super().__init__()
        self.bottleneck = nn.Conv1d(inputs, 32, 1, bias=False)
        self.branches = nn.ModuleList(
            nn.Conv1d(32, branch, k, padding="same", bias=False) for k in (10, 20, 40)
        )
        self.pooled = nn.Conv1d(inputs, branch, 1, bias=False)
        self.norm = nn.BatchNorm1d(4 * branch)

    def forward(self, x: Tensor) -> Tensor:
        narrow = F.relu(self.bottleneck(x))
        paths = [branch(narrow) for branch in self.branches] + [self.pooled(F.max_pool1d(x, 3, 1, 1))]
        return self.norm(torch.cat(paths, dim=1))


class Block(nn.Module):
    def __init__(self, inputs: int, branch: int) -> None:
        super().__init__()
        self.stack = nn.Sequential(*(InceptionModule(n, branch) for n in (inputs, 4 * branch, 4 * branch)))
        self.shortcut = nn.Conv1d(inputs, 4 * branch, 1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return F.max_pool1d(F.relu(self.stack(x) + self.shortcut(x)), 2)


class PlainNetwork(nn.Module):
    """Takes its weights from ours, and gives scaled parameters."""

    positions: Tensor

    def __init__(self, ours: Regressor) -> None:
        super().__init__()
        stem = nn.Conv1d(1, 64, 7, padding=3, bias=False), nn.BatchNorm1d(64), nn.ReLU()
        self.extractor = nn.Sequential(
            *stem, Block(64, 32), Block(128, 48), Block(192, 64), nn.BatchNorm1d(256)
        )
        self.projection = nn.Linear(256, 256)
        self.cls = nn.Parameter(ours.backbone.encoder.cls.detach().clone())
        self.register_buffer("positions", sinusoids(513, 256))
        layer = nn.TransformerEncoderLayer(256, 4, 512, 0.1, "gelu", batch_first=True)
        self.encoder = nn.TransformerEncoder(layer, 4, enable_nested_tensor=False)
        hidden = (
            nn.Linear(256, 256),
            nn.GELU(),
            nn.Dropout(0.1),
            nn.Linear(256, 64),
            nn.GELU(),
            nn.Dropout(0.1),
        )
        self.head = nn.Sequential(*hidden, nn.Linear(64, 4))
        _copy(self.extractor, _tensors(ours.backbone.extractor)[1:])  # all but its empty whitening filter
        _copy(self.projection, _tensors(ours.backbone.projection))
        _copy(self.head, _tensors(ours.hidden) + _tensors(ours.output))
        for mine, theirs in zip(self.encoder.layers, ours.backbone.encoder.layers, strict=True):
            tensors = _tensors(theirs)
            _copy(
                mine, [torch.cat(tensors[0:6:2]), torch.cat(tensors[1:6:2]), *tensors[6:]]
            )  # query, key, value

    def forward(self, strain: Tensor, padded: bool) -> Tensor:
        tokens = self.projection(self.extractor(1e21 * strain[:, None]).mT)
        tokens = torch.cat([self.cls.expand(len(strain), 1, -1), tokens], dim=1) + self.positions
        padding = F.pad(F.max_pool1d((strain != 0).float(), 8) == 0, (1, 0)) if padded else None
        return self.head(self.encoder(tokens, src_key_padding_mask=padding)[:, 0])

    def with_dropout(self) -> "PlainNetwork":
        """The mode of an MC pass: dropout on, BatchNorm frozen."""
        self.train().extractor.eval()
        return self


def _tensors(module: nn.Module) -> list[Tensor]:
    return list(module.state_dict().values())


def _copy(module: nn.Module, tensors: list[Tensor]) -> None:
    for own, tensor in zip(_tensors(module), tensors, strict=True):
        own.copy_(tensor.reshape(own.shape))
