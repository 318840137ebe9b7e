"""PyTorch's own attention, and the order of the axes that go into any attention."""

import dataclasses
import math
from collections.abc import Iterator

import torch
from torch import Tensor

from shapebook.debug.axes import Axes, Part, fresh
from shapebook.debug.calls import Call
from shapebook.debug.findings import Finding, Shape
from shapebook.debug.rules import mask_checks
from shapebook.debug.rules.mask_checks import MaskUse
from shapebook.debug.rules.masks import is_zero_one
from shapebook.debug.rules.registry import rule
from shapebook.debug.tracking import has_values

_CONVENTIONS = {
    "sdpa": "In `scaled_dot_product_attention`, True means may attend.",
    "mha": "In `nn.MultiheadAttention` and `nn.Transformer`, True means blocked.",
}


def scores_of(call: Call) -> tuple[Shape, Axes]:
    """The shape and axes of the scores: (batch, heads, query, key) for `nn.MultiheadAttention`."""
    query, key = call.operands[:2]
    if call.name == "sdpa":
        keys = key.shape[-2]
        return (*call.out.shape[:-1], keys), (*query.axes[:-1], key.axes[-2])
    batch, heads = query.shape[1] if len(query.shape) == 3 else 1, call.arg(4, "num_heads")
    batch_axis = query.axes[1] if len(query.shape) == 3 else (Part(1),)
    axes = batch_axis, (Part(heads),), query.axes[0], key.axes[0]
    return (batch, heads, query.shape[0], key.shape[0]), axes


def _masks(call: Call) -> Iterator[tuple[str, Tensor]]:
    positions = (
        {"attn_mask": 3} if call.name == "sdpa" else {"attn_mask": 16, "key_padding_mask": 14}
    )
    for keyword, position in positions.items():
        mask = call.arg(position, keyword)
        if isinstance(mask, Tensor) and mask.numel() and has_values(mask):
            yield keyword, mask


def _uses(call: Call) -> Iterator[MaskUse]:
    shape, axes = scores_of(call)
    for keyword, mask in _masks(call):
        facts, is_bool = call.memory[mask], mask.dtype == torch.bool
        hidden = ~mask if is_bool and call.name == "sdpa" else mask if is_bool else mask <= -1000
        how = _CONVENTIONS[call.name]
        if not is_bool and call.name == "sdpa":
            how = "A float mask hides its very negative entries."
        use = MaskUse(call, facts, hidden, not is_bool or call.name == "mha", how, shape, axes)
        if keyword == "key_padding_mask":
            keys = (shape[0], 1, 1, mask.shape[-1])
            facts = dataclasses.replace(facts, shape=keys, axes=fresh(keys))
            yield use._replace(facts=facts, hidden=hidden.reshape(keys))
        elif call.name == "mha" and mask.ndim == 3:
            merged = ((Part(shape[0]), Part(shape[1])), *fresh(shape[2:]))
            yield use._replace(scores_shape=tuple(mask.shape), scores_axes=merged)
        else:
            yield use


@rule({"sdpa", "mha"})
def float_mask_of_ones_and_zeros(call: Call) -> Finding | None:
    for keyword, mask in _masks(call):
        if mask.is_floating_point() and not mask.requires_grad and is_zero_one(mask):
            return call.finding(
                "mask-dtype",
                f"`{keyword}`, of shape {tuple(mask.shape)}, holds the floats 1 and 0. A float "
                "mask is added to the scores, so it hides nothing.",
                f"pass a boolean mask. {_CONVENTIONS[call.name]}",
                chapter=7,
            )
    return None


@rule({"sdpa", "mha"})
def mask_passed_to_attention(call: Call) -> Finding | None:
    """Check each mask alone, then whether together they leave a query with no key."""
    uses = list(_uses(call))
    for use in uses:
        if finding := mask_checks.first_fault(use):
            return finding
    has_spare_key = call.name == "mha" and (call.args[7] is not None or call.args[9])
    if not uses or has_spare_key:
        return None
    shape, _ = scores_of(call)
    hidden = uses[0].hidden
    if call.name == "mha" and hidden.ndim == 3:
        hidden = hidden.reshape(shape)
    if len(uses) == 2:
        hidden = hidden | uses[1].hidden
    empty = hidden.all(-1)
    if not empty.any():
        return None
    is_nan = has_values(call.result) and bool(call.result.isnan().any())
    if call.in_library and not is_nan:
        return None  # a library that pads on the left never reads those rows
    outcome = "NaN" if is_nan else "zeros or meaningless weights here, and NaN on other code paths"
    call.out.provisional = mask_checks.fully_masked(call, empty, shape, outcome)
    return call.out.provisional


def _is_causal_flag(call: Call) -> bool:
    return bool(call.arg(5 if call.name == "sdpa" else 24, "is_causal"))


@rule({"sdpa", "mha"})
def is_causal_with_cached_keys(call: Call) -> Finding | None:
    if not _is_causal_flag(call):
        return None
    queries, keys = scores_of(call)[0][-2:]
    if queries >= keys:
        return None
    if call.name == "mha" and (call.kwargs["need_weights"] or len(list(_masks(call))) == 2):
        return None  # the module then follows its mask, not the flag
    if call.in_library and queries > 1:
        return None  # the first pass over a preallocated cache, whose later keys are empty
    mask = f"torch.ones({queries}, {keys}, dtype=torch.bool).tril({keys - queries})"
    return call.finding(
        "is-causal",
        f"`is_causal=True` with queries {call.source.shape} and keys {call.operands[1].shape}. "
        "The triangle starts at the first key, so the first query sees 1 key where, after a "
        f"cache, it should see {keys - queries + 1}.",
        f"pass `is_causal=False` and a mask that shows `{mask}`."
        if queries > 1
        else "one new token may see every key, so pass `is_causal=False`.",
        chapter=7,
    )


def _are_heads_and_features(outer: tuple[Part, ...], inner: tuple[Part, ...]) -> bool:
    return len(outer) == 1 and outer[0].whole is not None and outer[0].whole is inner[-1].whole


def _across_heads(call: Call, shape: Shape) -> Finding:
    return call.finding(
        "heads-split",
        f"The last two axes of the queries, {shape}, are the two halves of one split of the "
        "features. So this attends from head to head inside each token, not from token to token.",
        "split with `view(batch, length, heads, d_head)`, then `transpose(1, 2)`.",
        chapter=6,
    )


@rule({"sdpa", "matmul"})
def attention_across_heads(call: Call) -> Finding | None:
    query, key = call.operands[:2]
    if len(query.shape) != 4 or len(key.shape) != 4:
        return None
    key_axes = key.axes[-2:] if call.name == "sdpa" else key.axes[:-3:-1]
    if not (_are_heads_and_features(*query.axes[-2:]) and _are_heads_and_features(*key_axes)):
        return None
    if call.name == "sdpa":
        return _across_heads(call, query.shape)
    call.out.if_softmaxed = _across_heads(call, query.shape)
    return None


@rule({"mha"})
def batch_first_is_missing(call: Call) -> Finding | None:
    query = call.source
    if len(query.shape) != 3 or query.axes[0][0].positions or not query.axes[1][0].positions:
        return None
    return call.finding(
        "batch-first",
        f"The positions of this {query.shape} input lie along axis 1, but the attention takes "
        "that axis for the batch and runs along axis 0, from example to example.",
        "build the module with `batch_first=True`, and give it (batch, length, d_model).",
        chapter=6,
    )


@rule({"sdpa", "mha", "softmax"})
def remember_causal_attention(call: Call) -> None:
    """Mark the axis of the queries, for the rule about targets that are not shifted."""
    if call.name == "softmax":
        facts = call.source
        queries = facts.axes[-2] if facts.masked and facts.is_triangle else ()
    else:
        queries = scores_of(call)[1][-2]
        if queries[-1].tokens is None or queries[-1].causal:
            return
        masks_are_causal = (mask_checks.is_causal(use.hidden) for use in _uses(call))
        queries = queries if _is_causal_flag(call) or any(masks_are_causal) else ()
    if math.prod(part.size for part in queries) > 1:
        queries[-1].causal = True
