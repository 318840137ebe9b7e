"""Attention masks. Every mask here is boolean, and True means "may attend"."""

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from shapebook.shapes import checked

__all__ = ["causal_mask", "decoder_mask", "padding_mask", "to_additive"]


@checked
def padding_mask(tokens: Int[Tensor, "batch key"], pad: int = 0) -> Bool[Tensor, "batch 1 key"]:
    """Hide the padding from every query. The axis of size 1 stretches over the queries.

    >>> padding_mask(torch.tensor([[7, 8, 0]])).tolist()
    [[[True, True, False]]]
    """
    return (tokens != pad).unsqueeze(1)


@checked
def causal_mask(
    length: int, past: int = 0, device: torch.device | None = None
) -> Bool[Tensor, "query key"]:
    """Hide the future from `length` queries that come after `past` cached positions.

    >>> causal_mask(2).tolist()
    [[True, False], [True, True]]
    >>> causal_mask(1, past=2).tolist()
    [[True, True, True]]
    """
    keys = torch.arange(past + length, device=device)
    queries = keys[past:]
    return keys[None, :] <= queries[:, None]


@checked
def decoder_mask(
    tokens: Int[Tensor, "batch length"], pad: int = 0
) -> Bool[Tensor, "batch length length"]:
    """Hide both the padding and the future.

    >>> decoder_mask(torch.tensor([[7, 8, 0]])).int().tolist()
    [[[1, 0, 0], [1, 1, 0], [1, 1, 0]]]
    """
    return padding_mask(tokens, pad) & causal_mask(tokens.shape[1], device=tokens.device)


@checked
def to_additive(
    mask: Bool[Tensor, "*shape"], dtype: torch.dtype = torch.float32
) -> Float[Tensor, "*shape"]:
    """The same mask as numbers to add to the scores: 0 to attend, minus infinity to hide.

    >>> to_additive(torch.tensor([True, False])).tolist()
    [0.0, -inf]
    """
    return torch.zeros_like(mask, dtype=dtype).masked_fill(~mask, -torch.inf)
