"""Notes for shapes that do not broadcast, in place or not."""

import math

import torch
from torch import Tensor

from shapebook.debug.calls import BROADCASTING, PAIRED_LOSSES, Call, names
from shapebook.debug.facts import Facts
from shapebook.debug.findings import Shape, listed
from shapebook.debug.notes.note import Note, clash, explains, lined_up, operand_labels
from shapebook.debug.tracking import is_expanded

_OTHERS = names("broadcast_tensors cosine_similarity pairwise_distance vecdot copy")


def _padded_to_fit(small: Shape, large: Shape) -> Shape | None:
    """`small` with size-1 axes put in, so that its sizes meet the same sizes of `large`."""
    waiting = [size for size in small if size != 1]
    padded = tuple(waiting.pop(0) if waiting and size == waiting[0] else 1 for size in large)
    if len(small) > 1 and not waiting and small[-1] == large[-1] != padded[-1]:
        front = _padded_to_fit(small[:-1], large[:-1])  # a mask's last axis is the keys
        return None if front is None else (*front, small[-1])
    return None if waiting else padded


def _is_longer_table(table: Shape, tokens: Shape) -> bool:
    if len(table) < 2 or len(tokens) != 3:
        return False
    return table[:-2] in ((), (1,)) and table[-2] > tokens[-2] and table[-1] == tokens[-1]


def broadcast_note(labels: list[str], operands: list[Facts]) -> Note | None:
    shapes = [facts.shape for facts in operands]
    found = clash(shapes)
    if found is None:
        return None
    axis, sizes = found
    last = max(i for i, shape in enumerate(shapes) if len(shape) >= -axis)
    rows = [(labels[i], shape, axis if i == last else None) for i, shape in enumerate(shapes)]
    problem = (
        f"Shapes line up from the right. At axis {axis} the sizes are {listed(sizes)}, but they "
        "must be equal, or 1."
    )
    involved = [facts for facts in operands if len(facts.shape) >= -axis]
    small, *_, large = sorted(involved, key=lambda f: (len(f.shape), -f.shape.count(1)))
    padded = _padded_to_fit(small.shape, large.shape)
    if small.reduction is not None and len(small.shape) < len(large.shape):
        step = small.reduction.step
        return Note(lined_up(rows), problem, f"pass `keepdim=True` to `{step.name}`.", 1, step)
    if padded is not None:
        fix = f"give the {small.shape} tensor the shape {padded}, with `None` or `unsqueeze`."
    elif sorted(small.shape) == sorted(large.shape):
        fix = "the same sizes come in another order, so `transpose` or `permute` one of them."
    elif axis == -2 and _is_longer_table(shapes[-1], shapes[0]):
        fix = f"if {shapes[-1]} is a table of positions, slice it: `[..., :{shapes[0][-2]}, :]`."
    else:
        fix = "make those sizes equal. To pair every element with every other, insert size-1 axes."
    return Note(lined_up(rows), problem, fix, 1)


@explains(BROADCASTING | PAIRED_LOSSES | _OTHERS)
def shapes_clash(call: Call, message: str) -> Note | None:
    labels = ["tensor", "mask", "value"] if call.name == "masked_fill" else None
    return broadcast_note(labels or operand_labels(len(call.operands)), call.operands)


@explains({"masked_fill", "where"})
def mask_is_not_boolean(call: Call, message: str) -> Note | None:
    if "boolean" not in message:
        return None
    mask = call.arg(1, "mask") if call.name == "masked_fill" else call.arg(0, "condition")
    problem = f"`{call.name}` needs a boolean mask, and this one is `{mask.dtype}`."
    fix = "compare to make one. If 1 marks a real token, `mask == 0` is True at the padding."
    return Note(lined_up([("mask", tuple(mask.shape))]), problem, fix, 7)


def _cannot_grow(target: Shape, value: Shape, fix: str) -> Note | None:
    if clash([target, value]) is not None:
        return None
    result = tuple(torch.broadcast_shapes(target, value))
    if result == target:
        return None
    axis = next(
        i for i in range(-1, -len(result) - 1, -1) if -i > len(target) or target[i] != result[i]
    )
    if math.prod(target) == math.prod(value):  # a new tensor would hold all pairs, in silence
        fix = f"give the value the shape {target}."
    rows = lined_up([("target", target), ("value", value), ("result", result, axis)])
    problem = f"An in-place operation cannot grow its target, and axis {axis} would have to grow."
    return Note(rows, problem, fix, 1)


@explains(BROADCASTING | {"copy"})
def target_would_grow(call: Call, message: str) -> Note | None:
    fix = "write `a = a + b` in place of `a += b`, or give the value the target's shape."
    notes = (_cannot_grow(call.source.shape, other.shape, fix) for other in call.operands[1:])
    return next(filter(None, notes), None) if call.in_place else None


@explains({"getitem", "setitem"})
def boolean_index_does_not_fit(call: Call, message: str) -> Note | None:
    masks = [tensor for tensor in call.tensors[1:] if tensor.dtype == torch.bool]
    if "shape of the mask" not in message or not masks:
        return None
    rows = lined_up([("tensor", call.source.shape)]) + lined_up([("mask  ", tuple(masks[0].shape))])
    problem = (
        "A boolean index does not broadcast: it must equal the axes it indexes, from the left."
    )
    return Note(rows, problem, "use `masked_fill` or `where`, which do broadcast.", 7)


@explains({"getitem", "setitem"})
def indices_clash(call: Call, message: str) -> Note | None:
    if "indexing tensors" not in message:
        return None
    indices = [call.memory[item] for item in call.index if isinstance(item, Tensor)]
    return broadcast_note([f"index {i}" for i in range(len(indices))], indices)


@explains({"setitem"})
def value_does_not_fit(call: Call, message: str) -> Note | None:
    target, index, value = call.args
    if not isinstance(value, Tensor) or not ("size" in message or "shape" in message):
        return None
    slot = call.memory[target[index]]
    fix = f"give the value the shape {slot.shape}."
    note = broadcast_note(["target", "value"], [slot, call.memory[value]])
    return note or _cannot_grow(slot.shape, tuple(value.shape), fix)


@explains()
def target_is_expanded(call: Call, message: str) -> Note | None:
    if "single memory location" not in message or not is_expanded(call.tensors[0]):
        return None
    strides = call.tensors[0].stride()
    axis = next(i for i, size in enumerate(call.source.shape) if size > 1 and strides[i] == 0)
    rows = lined_up([("shape", call.source.shape), ("stride", strides, axis)])
    problem = f"Axis {axis} has stride 0, so all its entries are the same memory."
    return Note(rows, problem, "`clone()` the tensor before writing.", 4, call.source.expanded)


@explains({"expand"})
def cannot_expand(call: Call, message: str) -> Note | None:
    shape, wanted = call.source.shape, call.sizes()
    pairs = zip(range(-1, -len(shape) - 1, -1), shape[::-1], wanted[::-1], strict=False)
    axis = next((i for i, old, new in pairs if old != 1 and new not in (old, -1)), None)
    problem = "`expand` lines shapes up from the right, and stretches only axes of size 1."
    fix = "put a size-1 axis where the copies belong, with `unsqueeze`, or use `repeat`."
    return Note(lined_up([("tensor", shape), ("wanted", wanted, axis)]), problem, fix, 1)
