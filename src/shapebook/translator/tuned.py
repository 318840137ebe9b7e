"""The model's inference again, tuned for a CPU. It scores as `search.Decoding` does.

A step is many small operations, so this one reads the weights without calling their modules, and
avoids the kernels that a CPU runs slowly: attention with one query, a softmax along a short last
axis, and `topk` along a long one. Nothing in the book depends on reading it.
"""

from collections.abc import Callable, Iterator
from typing import cast

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor, nn

from shapebook.attention import MultiHeadAttention
from shapebook.masks import padding_mask, to_additive
from shapebook.translator.model import DecoderLayer, EncoderLayer, FeedForward, Layer, Transformer
from shapebook.translator.products import linear
from shapebook.translator.tokens import NEVER_WRITTEN, PAD

_KNOWN = {Transformer, EncoderLayer, DecoderLayer, FeedForward, MultiHeadAttention}
_KNOWN |= {nn.ModuleList, nn.Embedding, nn.LayerNorm, nn.Linear}
_FEW = 16  # up to this many rows, the cost of starting an operation outweighs its work
_SCORED = 128  # rows whose logits are made at once, so that they stay in the processor's cache
_MOST_PASSES = 12  # `topk` costs about as much as this many passes of NumPy's `argmax`


def suits(model: Transformer) -> bool:
    """Whether the model is on a CPU and unaltered, so that its modules need not be called."""
    weight = model.embedding.weight
    return (
        weight.device.type == "cpu"
        and weight.dtype in (torch.float32, torch.float64)
        and not torch.is_autocast_enabled("cpu")
        and all(
            type(module) in _KNOWN
            and not (module.training or module._forward_hooks or module._forward_pre_hooks)
            and module._parameters.get("bias", True) is not None
            for module in model.modules()
        )
    )


def _linear(*modules: nn.Linear) -> Callable[[Tensor], Tensor]:
    """These layers side by side, as a function of a matrix."""
    weight, bias = modules[0].weight.T, cast(Tensor, modules[0].bias)
    for module in modules[1:]:
        weight, bias = torch.cat([weight, module.weight.T], dim=1), torch.cat([bias, module.bias])
    return lambda x: linear(x, weight, bias)


def _norm(module: nn.LayerNorm) -> Callable[[Tensor], Tensor]:
    arguments = module.normalized_shape, module.weight, module.bias, module.eps
    return lambda x: torch.layer_norm(x, *arguments)


def _feed(layer: Layer) -> Callable[[Tensor], Tensor]:
    norm, block = _norm(layer.feed_norm), layer.feed_forward
    widen, narrow = _linear(block.widen), _linear(block.narrow)
    return lambda x: narrow(widen(norm(x)).relu_())


def _encode(
    model: Transformer,
    source: Int[Tensor, "batch source"],
    mask: Float[Tensor, "batch 1 1 source"] | None,
) -> Float[Tensor, "batch source d_model"]:
    x = model.embed(source).flatten(0, 1)
    for layer in cast(list[EncoderLayer], model.encoder):
        block, normed = layer.self_attention, _norm(layer.self_norm)(x)
        queries, keys, values = (
            _linear(part)(normed).view(*source.shape, block.heads, -1).transpose(1, 2)
            for part in (block.query, block.key, block.value)
        )
        attended = F.scaled_dot_product_attention(queries, keys, values, mask)
        x += _linear(block.output)(attended.transpose(1, 2).reshape(x.shape))
        x += _feed(layer)(x)
    return _norm(model.encoder_norm)(x).view(*source.shape, -1)


class _Attention:
    """One attention block, with its keys and values in one tensor."""

    cache: Float[Tensor, "key batch 2*d_model"]

    def __init__(self, norm: nn.LayerNorm, module: MultiHeadAttention) -> None:
        self.norm, self.heads = _norm(norm), module.heads
        self.query, self.output = _linear(module.query), _linear(module.output)
        self.key_value = _linear(module.key, module.value)

    def append(self, x: Float[Tensor, "rows d_model"], parents: Int[Tensor, " rows"]) -> None:
        """Give each row its parent's cache and one more position, in a single copy."""
        length, _, width = self.cache.shape
        longer = x.new_empty(length + 1, x.shape[0], width)
        torch.index_select(self.cache, 1, parents, out=longer[:length])
        longer[length] = self.key_value(x)
        self.cache = longer

    def __call__(
        self, x: Float[Tensor, "rows d_model"], mask: Float[Tensor, "batch 1 1 key"] | None
    ) -> Float[Tensor, "rows d_model"]:
        """Attend. Where a sentence has several rows, they share its keys as so many queries."""
        (rows, d_model), (length, batch, _) = x.shape, self.cache.shape
        heads, d_head, queries = self.heads, d_model // self.heads, self.query(x)
        if batch <= _FEW:  # the fewest operations
            size, stride = (
                (batch, heads, length, d_head),
                (2 * d_model, d_head, self.cache.stride(0), 1),
            )
            keys = self.cache.as_strided(size, stride)
            values = self.cache.as_strided(size, stride, d_model)
            queries = queries.view(batch, -1, heads, d_head).transpose(1, 2)
            attended = F.scaled_dot_product_attention(queries, keys, values, mask).transpose(1, 2)
        else:  # the least time for each row
            keys, values = self.cache.view(length, batch, 2, 1, heads, d_head).unbind(2)
            scores = (keys * queries.view(batch, -1, heads, d_head)).sum(dim=4).mul_(d_head**-0.5)
            if mask is not None:
                scores += mask.permute(3, 0, 1, 2)
            attended = (scores.softmax(dim=0).unsqueeze(4) * values).sum(dim=0)
        return self.output(attended.reshape(rows, d_model))


class _Layer:
    def __init__(self, layer: DecoderLayer, memory: Float[Tensor, "source batch d_model"]) -> None:
        self.own = _Attention(layer.self_norm, layer.self_attention)
        self.cross = _Attention(layer.cross_norm, layer.cross_attention)
        self.cross.cache = self.cross.key_value(memory.flatten(0, 1)).view(*memory.shape[:2], -1)
        self.own.cache = self.cross.cache[:0]
        self.feed = _feed(layer)

    def __call__(
        self,
        x: Float[Tensor, "rows d_model"],
        parents: Int[Tensor, " rows"],
        mask: Float[Tensor, "batch 1 1 source"] | None,
    ) -> Float[Tensor, "rows d_model"]:
        normed = self.own.norm(x)
        self.own.append(normed, parents)
        x += self.own(normed, None)
        x += self.cross(self.cross.norm(x), mask)
        x += self.feed(x)
        return x


def _best(
    log_probs: Float[Tensor, "rows vocab"], count: int
) -> tuple[Float[Tensor, "rows count"], Int[Tensor, "rows count"]]:
    """`topk`, which may overwrite its input."""
    if count > _MOST_PASSES:
        return log_probs.topk(count, dim=1)
    left, rows = log_probs.numpy(), np.arange(log_probs.shape[0])
    best, tokens = np.empty((len(rows), count), left.dtype), np.empty((len(rows), count), int)
    for i in range(count):
        tokens[:, i] = found = left.argmax(axis=1)
        best[:, i], left[rows, found] = left[rows, found], -np.inf
    return torch.from_numpy(best), torch.from_numpy(tokens)


class TunedDecoding:
    """A stand-in for `search.Decoding`, for a model that `suits`."""

    def __init__(self, model: Transformer, source: Int[Tensor, "batch source"]) -> None:
        self._table, self._positions = model.embedding.weight, model.positions
        mask = padding_mask(source, PAD).unsqueeze(1)
        self._mask = None if mask.all() else to_additive(mask, self._table.dtype)
        memory = _encode(model, source, self._mask)
        self._layers = [
            _Layer(cast(DecoderLayer, layer), memory.transpose(0, 1)) for layer in model.decoder
        ]
        self._norm, self._length = _norm(model.decoder_norm), 0
        self._rows = torch.arange(len(source), device=source.device)
        self._parents = self._rows

    def _logits(self, last: Int[Tensor, " rows"]) -> Iterator[Float[Tensor, "some vocab"]]:
        table, position = self._table, self._positions[self._length]
        x = torch.add(position, table.index_select(0, last), alpha=table.shape[1] ** 0.5)
        for layer in self._layers:
            x = layer(x, self._parents, self._mask)
        self._length, self._parents = self._length + 1, self._rows
        x = self._norm(x)
        for rows in x.split(_SCORED) if x.shape[0] > _SCORED else [x]:
            logits = linear(rows, table.T)
            array = logits.numpy()
            for token in NEVER_WRITTEN:
                array[:, token] = -np.inf
            yield logits

    def likeliest(self, last: Int[Tensor, " rows"]) -> Int[Tensor, " rows"]:
        found = [logits.numpy().argmax(axis=1) for logits in self._logits(last)]
        return torch.from_numpy(np.concatenate(found))

    def shortlist(
        self, last: Int[Tensor, " rows"], count: int
    ) -> tuple[Float[Tensor, "rows count"], Int[Tensor, "rows count"]]:
        found = [_best(torch.log_softmax(x, 1, out=x), count) for x in self._logits(last)]
        if len(found) == 1:
            return found[0]
        best, tokens = zip(*found, strict=True)
        return torch.cat(best), torch.cat(tokens)

    def select(self, parents: Int[Tensor, "batch beam"]) -> None:
        batch = self._layers[0].cross.cache.shape[1]
        if parents.shape[0] < batch:
            kept = parents[:, 0] // (len(self._rows) // batch)
            self._mask = None if self._mask is None else self._mask[kept]
            for layer in self._layers:
                layer.cross.cache = layer.cross.cache.index_select(1, kept)
        self._parents = parents.flatten()
        self._rows = torch.arange(parents.numel(), device=parents.device)
