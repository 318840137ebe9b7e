"""What becomes of scores: the softmax, its axis, and the product with the values."""

import torch
from torch import Tensor, nn

from shapebook.debug import equations
from shapebook.debug.axes import parts, role, same
from shapebook.debug.calls import PRODUCTS, REDUCTIONS, RESHAPES, Call, names
from shapebook.debug.findings import Finding, renewed, withdraw
from shapebook.debug.layout import REORDERS
from shapebook.debug.rules import mask_checks
from shapebook.debug.rules.mask_checks import MaskUse
from shapebook.debug.rules.registry import rule
from shapebook.debug.tracking import has_values

_COUNTS = names("sum any all count_nonzero")
_THRESHOLDS = names("lt le gt ge")
_SEARCHES = (REDUCTIONS - _COUNTS) | _THRESHOLDS | names("topk sort argsort cross_entropy")


def _axis(call: Call) -> int:
    """The axis of a softmax. Without `dim`, PyTorch picks it by the number of axes."""
    rank, dim = len(call.source.shape), call.arg(1, "dim", "axis")
    return int(rank not in (0, 1, 3)) if dim is None else int(dim % max(rank, 1))


def _release(call: Call) -> Finding | None:
    """The fault that was waiting for these scores to reach a softmax, for good."""
    waiting, call.source.if_softmaxed = call.source.if_softmaxed, None
    return None if waiting is None else renewed(waiting)


@rule(_SEARCHES | RESHAPES | REORDERS)
def masked_table_is_not_attention(call: Call) -> None:
    """A table that is masked and then searched, such as one of pairs, may hide any part."""
    if call.name in _THRESHOLDS or call.source.if_softmaxed is not call.out.if_softmaxed:
        withdraw(call.source.if_softmaxed)


@rule({"softmax", "log_softmax"})
def masked_scores_reach_softmax(call: Call) -> Finding | None:
    if call.name == "log_softmax" and not (call.source.masked or call.source.is_given):
        return None
    scores, facts, dim = call.tensors[0].detach(), call.source, _axis(call)
    if scores.ndim == 0 or scores.numel() == 0 or not has_values(scores):
        return None
    if dim != scores.ndim - 1:
        withdraw(facts.if_softmaxed)
    elif facts.if_softmaxed and facts.if_softmaxed.rule != "mask-dtype":
        return _release(call)
    # Without a masking on record, only a value that no real score reaches counts as hidden.
    limit = -1000 if facts.masked else max(-1e8, torch.finfo(scores.dtype).min / 2)
    if not facts.masked and scores.amin() > limit:
        call.out.provisional = facts.if_softmaxed if dim == scores.ndim - 1 else None
        return call.out.provisional
    call.out.masked = facts.masked or call.out.made
    if not facts.masked and dim == scores.ndim - 1:
        how = "A softmax hides the very negative scores."
        use = MaskUse(call, facts, scores <= limit, True, how, facts.shape, facts.axes)
        if finding := mask_checks.sees_only_the_future(use):
            return finding
    return _empty_rows(call, scores.amax(dim), dim, limit)


@rule({"exp"})
def masked_scores_reach_exp(call: Call) -> Finding | None:
    """The start of a softmax that is written out too."""
    waiting, call.out.if_softmaxed = call.source.if_softmaxed, None
    is_fault = waiting and call.source.masked and waiting.rule != "mask-dtype"
    return _release(call) if is_fault else None


def _empty_rows(call: Call, highest: Tensor, dim: int, limit: float) -> Finding | None:
    empty, is_nan = highest <= limit, bool(highest.isneginf().any())
    if not empty.any() or (call.in_library and not is_nan):
        return None
    shape = call.source.shape
    if dim != len(shape) - 1:
        return _wrong_axis(call, dim, "along which some lines are fully masked") if is_nan else None
    outcome = "NaN" if is_nan else "weight on the very keys that were to be hidden"
    call.out.provisional = mask_checks.fully_masked(call, empty, shape, outcome)
    return call.out.provisional


def _wrong_axis(call: Call, dim: int, why: str) -> Finding:
    return call.finding(
        "softmax-axis",
        f"The softmax runs over axis {dim} of {call.source.shape}, {why}.",
        "take it over the axis whose weights should sum to 1: in attention, the keys.",
        chapter=6,
    )


@rule({"softmax", "log_softmax"})
def softmax_over_another_axis(call: Call) -> Finding | None:
    facts, dim = call.source, _axis(call)
    if len(facts.shape) < 2:
        return None
    if facts.shape[dim] == 1 and role(facts.axes[dim]) == "features" and not call.in_library:
        return _wrong_axis(call, dim, "which has size 1, so every probability is 1")
    if facts.masked and facts.is_triangle and dim != len(facts.shape) - 1:
        return _wrong_axis(call, dim, "but the causal mask hides keys along the last axis")
    split = facts.axes[dim][0].whole
    is_alone = sum(part.whole is split for part in parts(facts.axes)) == 1
    if len(facts.shape) == 4 and dim == 1 and split and is_alone and same(*facts.axes[2:]):
        return _wrong_axis(call, dim, "which holds the heads")
    is_made_up = facts.made is None or facts.made.name in ("randn", "rand", "tensor")
    may_be_scores = facts.is_scores or (is_made_up and type(call.tensors[0]) is not nn.Parameter)
    if may_be_scores and dim != len(facts.shape) - 1 and min(facts.shape[-2:]) > 1:
        why = "but the product with the values then sums over the last axis"
        call.out.if_applied = _wrong_axis(call, dim, why)
    return None


@rule({"nan_to_num", "masked_fill", "where", "mul", "setitem"})
def weights_cleaned_up(call: Call) -> None:
    """Zeroing weights after the softmax is the usual cure for a row that was fully masked."""
    if call.name != "mul" or len(call.operands) == 2:
        for facts in call.operands:
            if facts.stage is not None and facts.provisional is not None:
                withdraw(facts.provisional)
                if facts.provisional.rule == "masked-row":
                    call.out.if_applied = None


@rule(PRODUCTS)
def faulty_weights_reach_values(call: Call) -> Finding | None:
    if call.name == "einsum":
        inputs, output = equations.read(call)
        if not inputs[0] or inputs[0][-1] in output or not set(inputs[0][:-1]) <= set(output):
            return None
    waiting, values = call.source.if_applied, call.operands[-1]
    if waiting and waiting.rule == "softmax-axis":
        is_state = len(values.shape) == 1 or values.shape[-1] == 1 or values.stage == "weights"
        if is_state or isinstance(call.tensors[-1], nn.Parameter):
            return None  # a step of a Markov chain, or a layer that takes probabilities
    return waiting
