"""The transformer encoder (section 3.3 of the paper)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from gravibert.nn.dropout import Dropout
from gravibert.settings import Model


def sinusoids(length: int, width: int) -> Tensor:
    """The positional code of Vaswani et al. (2017), as `(length, width)`.

    At position t, channel 2i holds sin(t / 10000^(2i / width)) and channel 2i + 1 holds the cosine.

    Args:
        length: The number of positions.
        width: The number of channels, which must be even.
    """
    angle = torch.arange(length)[:, None] * 1e4 ** (-torch.arange(0, width, 2) / width)
    return torch.stack([angle.sin(), angle.cos()], dim=-1).flatten(1)


class Attention(nn.Module):
    """Multi-head attention: each head gives softmax(Q K^T / sqrt(width / heads)) V.

    Args:
        width: The number of channels of a token.
        heads: The number of heads, which share the channels equally.
        dropout: The probability that an attention weight is dropped.
    """

    def __init__(self, width: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))
        self.dropout = Dropout(dropout)

    def forward(self, asking: Tensor, tokens: Tensor, valid: Tensor | None) -> Tensor:
        """What each asking token gathers from all the tokens, as `(n, queries, width)`.

        Args:
            asking: The tokens that make the queries, `(n, queries, width)`.
            tokens: The tokens that make the keys and values, `(n, length, width)`.
            valid: `(n, length)`, true for the tokens that are not padding; or `None` if there is no padding.
        """
        q, k, v = (
            x.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for x in (self.query(asking), self.key(tokens), self.value(tokens))
        )
        mask = None if valid is None else valid[:, None, None, :]
        p = self.dropout.p if self.dropout.training else 0.0
        # torch's fused CPU kernel has no dropout, and loses to plain products in bfloat16.
        if q.device.type == "cpu" and (p or q.dtype == torch.bfloat16):
            scores = (q * q.shape[-1] ** -0.5) @ k.mT
            if mask is not None:
                scores += mask.to(scores.dtype).log()
            mixed = self.dropout(scores.softmax(dim=-1)) @ v
        else:
            mixed = F.scaled_dot_product_attention(q, k, v, attn_mask=mask, dropout_p=p)
        return self.out(mixed.transpose(1, 2).flatten(2))


class Layer(nn.Module):
    """One transformer layer, like `nn.TransformerEncoderLayer` with GELU, that can skip unwanted outputs.

    Args:
        model: Gives `width`, `heads`, `feedforward`, `dropout` and `norm_first`.
    """

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.norm_first = model.norm_first
        self.attention = Attention(model.width, model.heads, model.dropout)
        self.feedforward = nn.Sequential(
            nn.Linear(model.width, model.feedforward),
            nn.GELU(),
            Dropout(model.dropout),
            nn.Linear(model.feedforward, model.width),
        )
        self.norm1, self.norm2 = nn.LayerNorm(model.width), nn.LayerNorm(model.width)
        self.dropout = Dropout(model.dropout)

    def forward(self, x: Tensor, valid: Tensor | None, outputs: int | None = None) -> Tensor:
        """The tokens after attention and the feed-forward network, as `(n, outputs, width)`.

        Args:
            x: The tokens, `(n, length, width)`.
            valid: `(n, length)`, true for the tokens that are not padding; or `None` if there is no padding.
            outputs: Compute only so many tokens from the start; by default, all of them.
        """
        tokens = self.norm1(x) if self.norm_first else x
        x = x[:, :outputs] + self.dropout(self.attention(tokens[:, :outputs], tokens, valid))
        if self.norm_first:
            return x + self.dropout(self.feedforward(self.norm2(x)))
        x = self.norm1(x)
        return self.norm2(x + self.dropout(self.feedforward(x)))


class Encoder(nn.Module):
    """A stack of transformer layers, with a positional code and a learned summary token called [CLS].

    Args:
        model: Gives the number of `layers` and their sizes.
        length: The largest number of tokens, not counting [CLS].
    """

    positions: Tensor

    def __init__(self, model: Model, length: int) -> None:
        super().__init__()
        self.cls = nn.Parameter(0.02 * torch.randn(model.width))
        self.register_buffer("positions", sinusoids(1 + length, model.width), persistent=False)
        self.layers = nn.ModuleList(Layer(model) for _ in range(model.layers))
        self.norm = nn.LayerNorm(model.width) if model.norm_first else nn.Identity()

    def forward(self, tokens: Tensor, valid: Tensor | None) -> Tensor:
        """Every token in its context, T(z + positions) of eq. 13 and 14, as `(n, length, width)`.

        There is no [CLS] here, but positions start at 1, so each token has the one it has in `summarise`.

        Args:
            tokens: The projected tokens z, `(n, length, width)`.
            valid: `(n, length)`, true for the tokens that are not padding; or `None` if there is no padding.
        """
        x = tokens + self.positions[1 : 1 + tokens.shape[1]].to(tokens.dtype)
        for layer in self.layers:
            x = layer(x, valid)
        return self.norm(x)

    def summarise(self, tokens: Tensor, valid: Tensor | None) -> Tensor:
        """One vector for each window, as `(n, width)`: the output at [CLS] of T([CLS], L) (eq. 6 and 7).

        The last layer computes only that token.

        Args:
            tokens: The projected tokens L, `(n, length, width)`.
            valid: `(n, length)`, true for the tokens that are not padding; or `None` if there is no padding.
        """
        x = torch.cat([self.cls.to(tokens.dtype).expand(len(tokens), 1, -1), tokens], dim=1)
        x = x + self.positions[: x.shape[1]].to(x.dtype)
        valid = None if valid is None else F.pad(valid, (1, 0), value=True)
        for layer in self.layers:
            x = layer(x, valid, outputs=1 if layer is self.layers[-1] else None)
        return self.norm(x[:, 0])
