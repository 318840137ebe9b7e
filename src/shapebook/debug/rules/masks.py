"""Masks in attention that is written out by hand.

Masking is common outside attention too, so a fault found where the mask is applied waits in
`if_softmaxed` until the scores reach a softmax.
"""

import torch
from torch import Tensor

from shapebook.debug import equations
from shapebook.debug.axes import parts, role, same
from shapebook.debug.calls import Call
from shapebook.debug.facts import Facts
from shapebook.debug.findings import Finding, withdraw
from shapebook.debug.rules import mask_checks
from shapebook.debug.rules.mask_checks import MaskUse
from shapebook.debug.rules.registry import rule
from shapebook.debug.tracking import has_values, hides

_HIDE = "hide keys before the softmax, with `scores.masked_fill(~keep, -torch.inf)`."


def is_zero_one(tensor: Tensor) -> bool:
    """Whether a tensor holds both 0 and 1, and nothing else."""
    ones, zeros = tensor == 1, tensor == 0
    return bool(ones.any() and zeros.any() and (ones | zeros).all())


def _may_be_mask(tensor: Tensor, facts: Facts) -> bool:
    if tensor.ndim == 0 or tensor.numel() == 0 or tensor.requires_grad or not has_values(tensor):
        return False
    return tensor.dtype == torch.bool or (facts.is_given and not tensor.is_complex())


def _apply(call: Call, mask: Tensor, hidden: Tensor, marked_is_hidden: bool, how: str) -> None:
    out = call.out
    use = MaskUse(call, call.memory[mask], hidden, marked_is_hidden, how, out.shape, out.axes)
    earlier = (facts.if_softmaxed for facts in call.operands if facts is not use.facts)
    waiting = next((f for f in earlier if f and f.rule != "mask-dtype"), None)
    out.masked, out.if_softmaxed = out.made, waiting or mask_checks.first_fault(use)
    was_causal = any(facts.masked and facts.is_triangle for facts in call.operands)
    out.is_triangle = was_causal or mask_checks.is_causal(hidden)


def _masks_nothing(call: Call, mask: Tensor, problem: str) -> None:
    """Note a masking that leaves every key some weight, or that comes after the softmax."""
    if mask.shape[-1:] == (1,) or call.out.masked:
        return
    facts = call.memory[mask]
    is_sorted = mask_checks.is_right_padding(mask != 0) or mask_checks.is_right_padding(mask == 0)
    if facts.made is not None and facts.made.name == "eye":
        return
    if not (is_sorted or facts.is_given or facts.is_range):
        return  # dropout, or a clamp: a mask computed from random numbers or from the scores
    shapes = f"The {tuple(mask.shape)} mask meets {call.out.shape} "
    if call.out.stage != "weights":
        text = f"{shapes}scores, but {problem}"
        call.out.if_softmaxed = call.finding("mask-dtype", text, _HIDE, chapter=7)
    elif is_sorted:
        text = (
            f"{shapes}weights after the softmax. The hidden keys have already taken their share, "
            "so they still change the result, and the rows no longer sum to 1."
        )
        call.out.if_applied = call.finding("mask-late", text, _HIDE, chapter=7)


def _filling(call: Call) -> tuple[Tensor, object, bool] | None:
    """The mask, the fill value, and whether the fill goes where the mask is True."""
    if call.name == "masked_fill":
        return call.arg(1, "mask"), call.arg(2, "value"), True
    if call.name == "setitem":
        index = call.args[1][-1] if isinstance(call.args[1], tuple) else call.args[1]
        is_mask = isinstance(index, Tensor) and index.dtype == torch.bool
        is_aligned = is_mask and index.shape == call.out.shape[-index.ndim :]
        return (index, call.args[2], True) if is_aligned else None
    condition, chosen, other = call.arg(0, "condition"), call.arg(1, "input"), call.arg(2, "other")
    if other is None:
        return None
    if isinstance(chosen, Tensor) and chosen.dtype == torch.bool and condition.dtype != torch.bool:
        condition, chosen = chosen, condition  # the method is scores.where(condition, other)
    for value, at_true in ((_constant(other), False), (_constant(chosen), True)):
        if value is not None and (at_true or hides(value) or not hides(_constant(chosen))):
            return condition, value, at_true
    return None


def _constant(value: object) -> object:
    """The number that `value` is, or that fills it."""
    if not isinstance(value, Tensor):
        return value
    if value.requires_grad or value.numel() == 0 or not has_values(value):
        return None
    first = value[(0,) * value.ndim]
    return first.item() if (value == first).all() else None


@rule({"masked_fill", "where", "setitem"})
def mask_filled_in(call: Call) -> None:
    filling = _filling(call)
    if filling is None or not call.result.is_floating_point() or not has_values(filling[0]):
        return
    mask, value, at_true = filling[0], _constant(filling[1]), filling[2]
    if not isinstance(value, int | float) or mask.numel() == 0:
        return
    if hides(value) and call.out.stage != "weights":
        how = f"This line hides the keys where the mask is {at_true}."
        _apply(call, mask, mask if at_true else ~mask, at_true, how)
    elif (value > -1 or hides(value)) and mask.ndim and _is_given_mask(call, mask):
        _masks_nothing(call, mask, f"it fills in {value:g}, which a softmax does not hide.")


def _is_given_mask(call: Call, mask: Tensor) -> bool:
    """Whether a mask hides something, and was not computed from the scores as in a clamp."""
    made = call.memory[mask].made
    is_test = made is not None and made.name in ("lt", "le", "gt", "ge", "isnan", "isinf")
    return is_zero_one(mask) and not (is_test and made and made.before == call.out.shape)


@rule({"tril"})
def scores_cut_to_a_triangle(call: Call) -> None:
    if call.result.is_floating_point() and not (call.source.is_given or call.source.stage):
        problem = (
            f"`tril` sets the future of the {call.out.shape} scores to 0, which still gets weight."
        )
        call.out.if_softmaxed = call.finding("mask-dtype", problem, _HIDE, chapter=7)


@rule({"add", "sub", "mul"})
def mask_added_or_multiplied(call: Call) -> None:
    if len(call.tensors) != 2 or call.result is None or not call.result.is_floating_point():
        return
    if call.name == "add" and call.out.if_softmaxed and call.out.if_softmaxed.rule == "mask-dtype":
        call.out.if_softmaxed = None  # a blend such as `keep * a + (1 - keep) * b`
    if isinstance(call.tensors[0], torch.nn.Parameter) and call.in_place:
        return
    for mask, facts in zip(call.tensors[::-1], call.operands[::-1], strict=True):
        if not _may_be_mask(mask, facts):
            continue
        lowest, highest = (mask.to(torch.uint8) if mask.dtype == torch.bool else mask).aminmax()
        if call.name == "add" and hides(lowest):
            _apply(
                call, mask, mask <= -1000, True, "An added mask hides its very negative entries."
            )
        elif call.name == "sub" and hides(-highest.float()) and mask is call.tensors[1]:
            _apply(call, mask, mask >= 1000, True, "A subtracted mask hides its large entries.")
        elif lowest == 0 and highest == 1 and is_zero_one(mask):
            effect = "a score of 0" if call.name == "mul" else "a score changed by 1"
            _masks_nothing(call, mask, f"it holds only 1 and 0, and {effect} still gets weight.")
        else:
            continue
        return


@rule({"softmax", "log_softmax"})
def masked_scores_reach_softmax(call: Call) -> Finding | None:
    if call.name == "log_softmax" and not call.source.masked:
        return None
    scores, facts, dim = call.tensors[0].detach(), call.source, call.arg(1, "dim", "axis")
    if dim is None or scores.ndim == 0 or scores.numel() == 0 or not has_values(scores):
        return None
    dim %= scores.ndim
    if dim == scores.ndim - 1 and facts.if_softmaxed and facts.if_softmaxed.rule != "mask-dtype":
        return facts.if_softmaxed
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
    return waiting if waiting and call.source.masked and waiting.rule != "mask-dtype" else None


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
    facts, dim = call.source, call.arg(1, "dim", "axis")
    if dim is None or len(facts.shape) < 2:
        return None
    dim %= len(facts.shape)
    if facts.shape[dim] == 1 and role(facts.axes[dim]) == "features" and not call.in_library:
        return _wrong_axis(call, dim, "which has size 1, so every probability is 1")
    if facts.masked and facts.is_triangle and dim != len(facts.shape) - 1:
        return _wrong_axis(call, dim, "but the causal mask hides keys along the last axis")
    split = facts.axes[dim][0].whole
    is_alone = sum(part.whole is split for part in parts(facts.axes)) == 1
    if len(facts.shape) == 4 and dim == 1 and split and is_alone and same(*facts.axes[2:]):
        return _wrong_axis(call, dim, "which holds the heads")
    if facts.is_scores and dim == len(facts.shape) - 2 and min(facts.shape[-2:]) > 1:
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


@rule({"matmul", "bmm", "mm", "einsum"})
def faulty_weights_reach_values(call: Call) -> Finding | None:
    if call.name == "einsum":
        inputs, output = equations.read(call)
        if not inputs[0] or inputs[0][-1] in output or not set(inputs[0][:-1]) <= set(output):
            return None
    return call.source.if_applied
