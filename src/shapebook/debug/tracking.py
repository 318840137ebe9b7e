"""Working out the facts of a result from the facts of its operands."""

import math
import weakref
from typing import Any

import torch
from torch import Tensor

from shapebook.debug import equations
from shapebook.debug.calls import (
    BROADCASTING,
    CASTS,
    ELEMENTWISE,
    LOGICAL,
    PRODUCTS,
    REDUCTIONS,
    RESHAPES,
    Call,
    names,
)
from shapebook.debug.facts import Copy, Facts, Marks, Reduction
from shapebook.debug.findings import Step
from shapebook.debug.layout import REORDERS, is_position_table, reduced_dims, result_axes

_POINTWISE = BROADCASTING | CASTS | ELEMENTWISE | {"setitem"}
_SAME_ORDER = CASTS | RESHAPES | {"squeeze", "unsqueeze"}
_REARRANGING = (
    _SAME_ORDER | REORDERS | names("getitem expand repeat repeat_interleave tril triu cat stack")
)
VIEWS = (RESHAPES | REORDERS) | names("""getitem select narrow squeeze unsqueeze expand diagonal
    detach data contiguous unbind split chunk""")
_CONSTANTS = names("""tensor as_tensor ones zeros full eye ones_like zeros_like full_like
    new_ones new_zeros new_full new_tensor""")
_OPPOSITE: dict[Marks | None, Marks | None] = {"tokens": "padding", "padding": "tokens", None: None}


def derive(call: Call, result: Tensor) -> Facts:
    """The facts of `result`, the first tensor that `call` returned."""
    name, operands = call.name, call.operands
    step = Step(name, call.place, operands[0].shape if operands else (), tuple(result.shape))
    out = Facts(step.after, result_axes(call, step), step, object())
    out.is_range = name in ("arange", "linspace", "logspace")
    out.is_given = name in _CONSTANTS
    if not operands or out.is_given:
        return out
    if name in _POINTWISE:
        _carry_pointwise(call, operands, out)
    elif name in _REARRANGING:
        _carry_rearranged(call, operands[0], out)
    elif name in REDUCTIONS and len(step.after) < len(step.before):
        out.reduction = Reduction(step, reduced_dims(call), operands[0].spread)
    if name in _SAME_ORDER:
        out.origin = operands[0].origin
    if name in VIEWS or call.in_place:
        _carry_memory(call, operands[0], out, step, result)
    out.is_skewed = _is_skewed(call, operands, step)
    _carry_causes(call, operands, out, step)
    _note_sequences(call, operands, out)
    return out


def _carry_pointwise(call: Call, operands: list[Facts], out: Facts) -> None:
    out.is_range = out.is_given = True
    for facts in operands:
        out.is_range &= facts.is_range or not facts.shape
        out.is_given &= facts.is_given or facts.is_range
        out.is_triangle |= facts.is_triangle
        out.masked = out.masked or facts.masked
        out.if_softmaxed = out.if_softmaxed or facts.if_softmaxed
        out.spread |= 0 < len(facts.shape) < len(out.shape)
        if len(facts.shape) > 1 and facts.shape[-1] == 1:
            out.column = facts.origin
        if facts.shape == out.shape:
            out.column = out.column or facts.column
            out.unless_table = out.unless_table or facts.unless_table
            out.reduction = out.reduction or facts.reduction
            out.stage = out.stage or facts.stage
            out.is_scores |= facts.is_scores
            out.if_totalled = out.if_totalled or facts.if_totalled
            out.if_applied = out.if_applied or facts.if_applied
    if len(operands) > 1 and any(f.shape == out.shape and not f.if_totalled for f in operands):
        out.if_totalled = None  # it met a real table of pairs, so all pairs were wanted
    if call.name in ("div", "rdiv"):
        out.if_applied = None  # the weights were normalised again
    if call.name in ("eq", "ne") or any(facts.marks for facts in operands):
        out.marks = _marks(call, operands)


def _carry_rearranged(call: Call, source: Facts, out: Facts) -> None:
    out.is_range, out.is_given, out.marks = source.is_range, source.is_given, source.marks
    out.is_triangle = source.is_triangle or call.name in ("tril", "triu")
    if call.name == "getitem":
        if len(call.tensors) > 1:
            out.is_range = out.is_given = False
        elif all(item is None or item is ... or item == slice(None) for item in call.index):
            out.origin = source.origin
        else:
            out.origin = hash((source.origin, repr(call.index)))
    elif call.name in RESHAPES:
        out.masked, out.if_totalled = source.masked, source.if_totalled
        if out.shape[-1:] == source.shape[-1:]:
            out.if_softmaxed = source.if_softmaxed


def _carry_memory(call: Call, source: Facts, out: Facts, step: Step, result: Tensor) -> None:
    tensor = call.tensors[0]
    if result is tensor or shares_memory(result, tensor):
        out.copy = source.copy
        out.expanded = source.expanded
        if out.expanded is None and (is_expanded(result) or is_expanded(tensor)):
            out.expanded = step
    else:
        out.copy = Copy(step, weakref.ref(tensor if tensor._base is None else tensor._base))


def _is_skewed(call: Call, operands: list[Facts], step: Step) -> bool:
    """Follow the tricks that shift relative positions, or drop a diagonal, by a reshape."""
    if call.name == "pad":
        return sum(call.arg(1, "pad")) == 1
    if call.name == "cat":
        zeros = (f for f in operands if f.made is not None and "zeros" in f.made.name)
        return any(1 in f.shape for f in zeros)
    if call.name == "getitem" and len(step.before) == len(step.after) == 1:
        return step.after[0] + 1 == step.before[0] == math.isqrt(step.before[0]) ** 2
    return operands[0].is_skewed and (call.name in _SAME_ORDER or call.name == "getitem")


def _carry_causes(call: Call, operands: list[Facts], out: Facts, step: Step) -> None:
    """Remember the operations that a later error may have to be traced back to."""
    if call.name in REORDERS or call.name == "expand":
        out.reordered = step
    elif call.name in _POINTWISE or call.name in ("getitem", "squeeze", "unsqueeze"):
        out.reordered = operands[0].reordered
    if call.name == "squeeze":
        is_bare = call.arg(1, "dim", "axis") is None
        ate_batch = is_bare and step.before[:1] == (1,)
        if ate_batch or (not is_bare and step.before == step.after):
            out.squeezed = step
            return
    if call.name in RESHAPES and step.before[:1] != step.after[:1]:
        out.rebatched = step
    for facts in operands:
        out.rebatched = out.rebatched or facts.rebatched
        has_batch_again = len(out.shape) > len(facts.shape) and out.shape[0] == 1
        if facts.squeezed and not has_batch_again:
            out.squeezed = facts.squeezed


def _note_sequences(call: Call, operands: list[Facts], out: Facts) -> None:
    """Note which axis holds a sequence's positions, and how far through attention a tensor is."""
    name, source = call.name, operands[0]
    if name == "softmax":
        out.stage, out.masked = "weights", source.masked
    elif name == "sdpa" or (name == "matmul" and source.stage == "weights"):
        out.stage = "attended"
    elif name == "einsum" and source.stage == "weights":
        inputs, output = equations.read(call)
        out.stage = "attended" if inputs[0][:-1] == output[:-1] else None
    elif name in PRODUCTS and len(operands) == 2:
        out.is_scores = not any(isinstance(t, torch.nn.Parameter) for t in call.tensors)
    elif name == "embedding" and source.axes:
        for axis in source.axes:
            axis[-1].tokens = source.origin
        if _is_batch_first(call.tensors[0]):
            source.axes[1][0].positions = True
    elif name == "add" and len(operands) == 2 and len(out.shape) == 3:
        for tensor, facts in zip(call.tensors, operands, strict=True):
            if facts.shape != out.shape and is_position_table(tensor, facts.axes):
                out.axes[1][0].positions = True


def _marks(call: Call, operands: list[Facts]) -> Marks | None:
    """Follow a padding mask from `ids == pad` through negations and conversions."""
    name, marks = call.name, operands[0].marks
    number = next((arg for arg in call.args if isinstance(arg, int | float)), None)
    if name in ("eq", "ne") and number is not None:
        if marks is None:
            marks = "padding" if is_padded_with(call.tensors[0], number) else None
        elif number == 0:
            marks = _OPPOSITE[marks]
        return marks if name == "eq" else _OPPOSITE[marks]
    if name in CASTS or (name == "mul" and len(operands) == 1):
        return marks
    if name in ("not", "log") or (name in ("sub", "rsub") and number == 1):
        return _OPPOSITE[marks]
    if name in LOGICAL - {"xor"}:
        found = {facts.marks for facts in operands} - {None}
        return found.pop() if len(found) == 1 else None
    if name == "masked_fill" and hides(call.arg(2, "value")):
        return operands[1].marks
    if name == "where" and hides(call.arg(1, "input")) != hides(call.arg(2, "other")):
        return marks if hides(call.arg(1, "input")) else _OPPOSITE[marks]
    return None


def is_padded_with(ids: Tensor, pad: float) -> bool:
    """Whether `ids` look like rows of tokens, some of which end in a run of `pad`."""
    if ids.dtype not in (torch.int64, torch.int32) or ids.ndim == 0 or not has_values(ids):
        return False
    padding = ids == pad
    if not padding.any() or padding[..., 0].any() or (padding[..., :-1] > padding[..., 1:]).any():
        return False
    # Ids that are all small are more likely a mask or segment numbers, and one large id a class.
    return bool(ids.max() > 2 and (pad <= 3 or padding.sum() > 1))


def _is_batch_first(ids: Tensor) -> bool:
    """Whether the padding shows that each row of `ids`, not each column, is one sequence."""
    if ids.ndim != 2 or not is_padded_with(ids, 0) or is_padded_with(ids.T, 0):
        return False
    return bool((ids[:, -2] == 0).any())


def hides(value: Any) -> bool:
    """Whether a fill value is low enough for a softmax to give it no weight."""
    if isinstance(value, Tensor):
        value = value.item() if value.numel() == 1 and has_values(value) else 0
    return isinstance(value, int | float) and value <= -1000


def has_values(tensor: Tensor) -> bool:
    """Whether Python can read the values. It cannot on the meta device or under vmap."""
    functorch = torch._C._functorch
    while functorch.is_gradtrackingtensor(tensor):
        tensor = functorch.get_unwrapped(tensor)
    return not (tensor.is_meta or functorch.is_batchedtensor(tensor))


def is_expanded(tensor: Tensor) -> bool:
    strides = tensor.stride()
    return 0 in strides and any(
        s == 0 and n > 1 for s, n in zip(strides, tensor.shape, strict=True)
    )


def shares_memory(one: Tensor, other: Tensor) -> bool:
    return bool(torch._C._is_alias_of(one, other))  # type: ignore[attr-defined]
