"""The settings of a network."""

from dataclasses import dataclass, field, fields
from typing import Any

from gravibert.errors import positive, require
from gravibert.settings.components import component
from gravibert.settings.digests import later

MAX_SIZE = 65_536  # of a layer's channels, or of a kernel
MAX_FLOW_SIZE = 1024
MAX_DEPTH = 256  # layers of one kind


@dataclass
class Flow:
    """The posterior head: affine couplings over a mixture of Gaussians."""

    components: int = 8
    couplings: int = 2
    widths: list[int] = field(default_factory=lambda: [64, 64])

    def __post_init__(self) -> None:
        positive(self, "flow.", "components widths", MAX_FLOW_SIZE)
        positive(self, "flow.", "couplings", MAX_DEPTH)


@dataclass
class Inception:
    """The paper's feature extractor. The defaults are its Table 10."""

    whiten_below: float | None = None  # Hz: whiten the strain and resample it to twice this; None: raw strain
    stem_channels: int = 64
    stem_kernel: int = 7
    stem_stride: int = 1
    branch_channels: list[int] = field(default_factory=lambda: [32, 48, 64])
    modules_per_block: int = 3
    bottleneck: int = 32
    kernels: list[int] = field(default_factory=lambda: [10, 20, 40])

    def __post_init__(self) -> None:
        positive(self, "model.inception.", " ".join(each.name for each in fields(self)), MAX_SIZE)
        positive(self, "model.inception.", "modules_per_block", MAX_DEPTH)
        require(self.branch_channels and self.kernels, "model.inception needs branch_channels and kernels")


@dataclass
class Matched:
    """A front end of matched filters, chosen from the training signals."""

    templates: int = 96
    components: int = 96
    bands: int = 32
    lowpass: float = 512.0

    def __post_init__(self) -> None:
        positive(self, "model.matched.", "templates components bands lowpass", MAX_SIZE)


@dataclass
class Model:
    """One front end, the transformer and the head.

    Attributes:
        name: What runs and reports call the model.
        inception: The paper's convolutional front end.
        matched: A front end of matched filters, in its place.
        width: The length of a token.
        layers: The number of transformer layers.
        heads: The number of attention heads in each.
        feedforward: The hidden width of each layer's feed-forward block.
        norm_first: Whether layer normalisation comes before each block, and not after it.
        dropout: The share of activations that dropout sets to zero.
        head_widths: The hidden layers between the transformer and the output.
        quantiles: Predict the median and intervals by the pinball loss, and not the mean by squared error.
        front_end: A subclass of `FrontEnd` and its arguments. It replaces `inception` and `matched`.
    """

    name: str = "paper"
    inception: Inception | None = None
    matched: Matched | None = None
    width: int = 256
    layers: int = 4
    heads: int = 4
    feedforward: int = 512
    norm_first: bool = False
    dropout: float = 0.1
    head_widths: list[int] = field(default_factory=lambda: [256, 64])
    quantiles: bool = False
    front_end: Any = later()

    def __post_init__(self) -> None:
        positive(self, "model.", "width heads feedforward head_widths", MAX_SIZE)
        positive(self, "model.", "layers", MAX_DEPTH)
        self.front_end = component("model.front_end", self.front_end)
        if self.front_end:
            self.inception = self.matched = None
        else:
            require(
                (self.inception is None) != (self.matched is None),
                "a model has inception or matched, not both",
            )
        require(self.width % (2 * self.heads) == 0, "model.width must be an even multiple of model.heads")
        require(0 <= self.dropout < 1, "model.dropout must be in [0, 1)")
