"""Masks in attention that is written out by hand.

Masking is common outside attention too. So a fault found where the mask is applied is kept in
`if_softmaxed`, and holds only if the scores reach a softmax, or if a fill is the last use of them.
"""

import torch
from torch import Tensor

from shapebook.debug.calls import Call
from shapebook.debug.facts import Facts
from shapebook.debug.findings import Finding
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
    waiting = next((f for f in earlier if f and f.rule not in ("mask-dtype", "mask-unused")), None)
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
        index = call.index[-1] if call.index else None
        if not isinstance(index, Tensor) or index.dtype != torch.bool:
            return None
        is_aligned = index.shape == call.out.shape[-index.ndim :]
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
def mask_filled_in(call: Call) -> Finding | None:
    filling = _filling(call)
    if filling is None or not call.result.is_floating_point() or not has_values(filling[0]):
        return None
    mask, value, at_true = filling[0], _constant(filling[1]), filling[2]
    if not isinstance(value, int | float) or mask.numel() == 0:
        return None
    if hides(value) and call.out.stage != "weights":
        how = f"This line hides the keys where the mask is {at_true}."
        _apply(call, mask, mask if at_true else ~mask, at_true, how)
        is_additive_mask = call.out.is_given and all(facts.made for facts in call.operands)
        return None if is_additive_mask or call.in_library else call.out.if_softmaxed
    if (value > -1 or hides(value)) and mask.ndim and _is_given_mask(call, mask):
        _masks_nothing(call, mask, f"it fills in {value:g}, which a softmax does not hide.")
    return None


@rule({"setitem"})
def scores_hidden_by_index(call: Call) -> None:
    if not isinstance(call.args[2], Tensor) and hides(call.args[2]):
        call.out.masked = call.out.masked or call.out.made


@rule({"masked_fill"})
def masked_scores_thrown_away(call: Call) -> None:
    if not call.in_place and call.out.masked and call.place.is_discarded:
        call.source.if_softmaxed = call.finding(
            "mask-unused",
            f"`masked_fill` returns a masked copy of the {call.out.shape} scores, and this line "
            "throws it away. The softmax gets the scores unmasked.",
            "assign the result, as in `scores = scores.masked_fill(...)`.",
            chapter=7,
        )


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


@rule({"add"})
def mask_holds_zero_times_infinity(call: Call) -> Finding | None:
    for mask, facts in zip(call.tensors, call.operands, strict=True):
        is_product = facts.made is not None and facts.made.name == "mul"
        if is_product and _may_be_mask(mask, facts) and mask.isnan().any() and mask.isinf().any():
            return call.finding(
                "mask-dtype",
                f"The {facts.shape} mask was multiplied by infinity. 0 times infinity is NaN, so "
                "the keys that were to stay get NaN.",
                _HIDE,
                chapter=7,
                earlier=facts.made,
            )
    return None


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
