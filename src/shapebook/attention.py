"""Multi-head attention: splitting heads, attending, merging heads, and the key-value cache."""

import math

import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn

from shapebook.shapes import checked

__all__ = ["KeyValueCache", "MultiHeadAttention", "attention_weights", "merge_heads", "split_heads"]


@checked
def split_heads(
    x: Float[Tensor, "batch length d_model"], heads: int
) -> Float[Tensor, "batch heads length d_head"]:
    """Give each head its own run of every token's features. The result is a view.

    >>> split_heads(torch.zeros(5, 3, 8), heads=2).shape
    torch.Size([5, 2, 3, 4])
    """
    batch, length, d_model = x.shape
    return x.view(batch, length, heads, d_model // heads).transpose(1, 2)


@checked
def merge_heads(
    x: Float[Tensor, "batch heads length d_head"],
) -> Float[Tensor, "batch length heads*d_head"]:
    """Undo `split_heads`: put each token's heads side by side again.

    >>> merge_heads(torch.zeros(5, 2, 3, 4)).shape
    torch.Size([5, 3, 8])
    """
    batch, heads, length, d_head = x.shape
    return x.transpose(1, 2).reshape(batch, length, heads * d_head)


@checked
def attention_weights(
    queries: Float[Tensor, "*batch query d_head"],
    keys: Float[Tensor, "*batch key d_head"],
    mask: Bool[Tensor, "... #query #key"] | None = None,
) -> Float[Tensor, "*batch query key"]:
    """How much each query takes from each key. Attention is these weights times the values.

    A query that may attend to no key gets NaN.

    >>> mask = torch.tensor([[True, True, False]])
    >>> attention_weights(torch.ones(1, 4), torch.ones(3, 4), mask).tolist()
    [[0.5, 0.5, 0.0]]
    """
    scores = torch.einsum("...qd,...kd->...qk", queries, keys) / math.sqrt(queries.shape[-1])
    if mask is not None:
        scores = scores.masked_fill(~mask, -torch.inf)
    return scores.softmax(dim=-1)


class KeyValueCache:
    """The keys and values that one attention module has already projected.

    >>> cache = KeyValueCache()
    >>> for step in range(3):
    ...     cache.append(torch.zeros(5, 2, 1, 4), torch.zeros(5, 2, 1, 4))
    >>> cache.length, cache.keys.shape
    (3, torch.Size([5, 2, 3, 4]))
    """

    keys: Float[Tensor, "batch heads key d_head"]
    values: Float[Tensor, "batch heads key d_head"]

    def __init__(self) -> None:
        self.length = 0

    def append(
        self,
        keys: Float[Tensor, "batch heads length d_head"],
        values: Float[Tensor, "batch heads length d_head"],
    ) -> None:
        """Add new positions after the cached ones."""
        if self.length:
            keys = torch.cat([self.keys, keys], dim=2)
            values = torch.cat([self.values, values], dim=2)
        self.keys, self.values, self.length = keys, values, keys.shape[2]

    def select(self, rows: Int[Tensor, " rows"]) -> None:
        """Keep these rows of the batch, in this order. A row may be named twice."""
        if self.length:
            self.keys = self.keys.index_select(0, rows)
            self.values = self.values.index_select(0, rows)


class MultiHeadAttention(nn.Module):
    """Attention with four projections. It equals `nn.MultiheadAttention(batch_first=True)`.

    >>> attention = MultiHeadAttention(d_model=8, heads=2)
    >>> attention(torch.zeros(5, 3, 8), context=torch.zeros(5, 7, 8)).shape
    torch.Size([5, 3, 8])
    """

    def __init__(self, d_model: int, heads: int) -> None:
        super().__init__()
        if heads < 1 or d_model % heads:
            raise ValueError(f"d_model {d_model} does not divide into {heads} heads")
        self.heads = heads
        self.query = nn.Linear(d_model, d_model)
        self.key = nn.Linear(d_model, d_model)
        self.value = nn.Linear(d_model, d_model)
        self.output = nn.Linear(d_model, d_model)

    @checked
    def forward(
        self,
        x: Float[Tensor, "batch query d_model"],
        context: Float[Tensor, "batch source d_model"] | None = None,
        mask: Bool[Tensor, "#batch #query key"] | None = None,
        cache: KeyValueCache | None = None,
    ) -> Float[Tensor, "batch query d_model"]:
        """Let `x` attend to `context`, or to itself when there is none."""
        queries = split_heads(self.query(x), self.heads)
        keys, values = self._keys_and_values(x, context, cache)
        if mask is not None:
            mask = mask.unsqueeze(1)  # (batch, 1, query, key): one mask for all the heads
        # `attention_weights(queries, keys, mask) @ values`, in one kernel.
        attended = F.scaled_dot_product_attention(queries, keys, values, attn_mask=mask)
        output: Tensor = self.output(merge_heads(attended))
        return output

    @checked
    def weights(
        self,
        x: Float[Tensor, "batch query d_model"],
        context: Float[Tensor, "batch source d_model"] | None = None,
        mask: Bool[Tensor, "#batch #query key"] | None = None,
    ) -> Float[Tensor, "batch heads query key"]:
        """The attention map of each head, for the same arguments as `forward`."""
        queries = split_heads(self.query(x), self.heads)
        keys, _ = self._keys_and_values(x, context, None)
        return attention_weights(queries, keys, None if mask is None else mask.unsqueeze(1))

    def _keys_and_values(
        self,
        x: Float[Tensor, "batch query d_model"],
        context: Float[Tensor, "batch source d_model"] | None,
        cache: KeyValueCache | None,
    ) -> tuple[Float[Tensor, "batch heads key d_head"], Float[Tensor, "batch heads key d_head"]]:
        if context is None:
            context = x
        elif cache is not None and cache.length:  # a context never changes: project it once
            return cache.keys, cache.values
        keys = split_heads(self.key(context), self.heads)
        values = split_heads(self.value(context), self.heads)
        if cache is None:
            return keys, values
        cache.append(keys, values)
        return cache.keys, cache.values
