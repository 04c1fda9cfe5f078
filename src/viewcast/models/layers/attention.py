"""Transformer layers."""

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention


def sinusoids(steps: int, width: int) -> Tensor:
    """(steps, width): the position code of Vaswani et al."""
    angles = torch.arange(steps)[:, None] * 1e4 ** -(torch.arange(0, width, 2) / width)
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)


class Attention(nn.Module):
    """(n, queries, width) attend to (n, keys, width)."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        if width % heads:
            raise ValueError(f"a width of {width} cannot be shared by {heads} heads")
        self.heads = heads
        self.query = nn.Linear(width, width)
        self.key_value = nn.Linear(width, 2 * width)
        self.out = nn.Linear(width, width)

    def project(self, queries: Tensor, context: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Queries, keys and values, each (n, heads, tokens, width / heads)."""
        query, key, value = (
            part.unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for part in (self.query(queries), *self.key_value(context).chunk(2, dim=-1))
        )
        return query, key, value

    def forward(self, queries: Tensor, context: Tensor) -> Tensor:
        found = scaled_dot_product_attention(*self.project(queries, context))
        mixed: Tensor = self.out(torch.cat(found.unbind(1), dim=-1))
        return mixed


def feed_forward(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))


class Block(nn.Module):
    """An encoder layer. It normalises before each branch, and so trains without a warm-up."""

    def __init__(self, width: int, heads: int, expansion: int = 2) -> None:
        super().__init__()
        self.norm, self.attention = nn.LayerNorm(width), Attention(width, heads)
        self.second_norm = nn.LayerNorm(width)
        self.feed_forward = feed_forward(width, expansion * width, width)

    def forward(self, tokens: Tensor, keep: int | None = None) -> Tensor:
        """With `keep`, only that many of the last tokens are updated and returned."""
        queries = context = self.norm(tokens)
        if keep is not None:
            tokens, queries = tokens[:, -keep:], context[:, -keep:]
        tokens = tokens + self.attention(queries, context)
        updated: Tensor = tokens + self.feed_forward(self.second_norm(tokens))
        return updated


class Encoder(nn.Module):
    """Position codes, then layers of self-attention, over (n, steps, width)."""

    positions: Tensor

    def __init__(self, steps: int, width: int, heads: int, layers: int, expansion: int = 2) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Block(width, heads, expansion) for _ in range(layers))
        self.register_buffer("positions", sinusoids(steps, width), persistent=False)

    def forward(self, tokens: Tensor, keep: int | None = None) -> Tensor:
        tokens = tokens + self.positions
        for number, block in enumerate(self.blocks, start=1):
            tokens = block(tokens, keep if number == len(self.blocks) else None)
        return tokens
