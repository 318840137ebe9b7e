"""Notes for reshapes that cannot be done, and for axes that are not there."""

import math
import re
from itertools import pairwise

from shapebook.debug.axes import blocks
from shapebook.debug.calls import Call
from shapebook.debug.findings import Step
from shapebook.debug.notes.note import Note, explains, lined_up, operand_labels

_VIEWS = {"view", "reshape", "view_as", "reshape_as"}
_MISSING_AXIS = re.compile(
    r"Dimension out of range|too many indices|no dimensions|0-dim|0-d tensor|"
    r"number of dimensions|<= 2 dimensions|at least \d ?-?(D|dim)|repeat dims"
)
_OTHER_FIXES = {
    "getitem": "use fewer indices",
    "setitem": "use fewer indices",
    "permute": "list each axis exactly once",
    "repeat": "give a count for each axis",
    "t": "swap the last two with `.mT`",
}


@explains({"view", "view_as"})
def strides_do_not_merge(call: Call, message: str) -> Note | None:
    if "size and stride" not in message:
        return None
    shape, strides, wanted = call.source.shape, call.tensors[0].stride(), call.sizes()
    missing = math.prod(shape) // abs(math.prod(wanted))
    wanted = tuple(missing if size == -1 else size for size in wanted)
    waiting = [axis for axis, size in enumerate(shape) if size != 1]
    for old, _ in blocks(shape, wanted):
        merged, waiting = waiting[: len(old)], waiting[len(old) :]
        for i, j in pairwise(merged):
            if strides[i] != strides[j] * shape[j]:
                return Note(
                    lined_up([("shape", shape), ("stride", strides, i)]),
                    f"Viewing this as {wanted} merges axes {i} and {j}. That needs the stride of "
                    f"axis {i} to be {strides[j]} * {shape[j]}, and it is {strides[i]}.",
                    "use `reshape`, which copies when it must, or call `contiguous()` first.",
                    4,
                    call.source.reordered,
                )
    return None


@explains(_VIEWS | {"unflatten"})
def element_counts_differ(call: Call, message: str) -> Note | None:
    shape = call.source.shape
    if call.name == "unflatten":
        if "multiply up" not in message:
            return None
        axis, wanted = call.arg(1, "dim"), tuple(call.arg(2, "sizes"))
        count = shape[axis]
    elif "invalid for input" in message or "only one dimension" in message:
        axis, wanted, count = None, call.sizes(), math.prod(shape)
    else:
        return None
    known = abs(math.prod(wanted))
    if wanted.count(-1) > 1:
        problem = "Only one size can be left as -1."
    elif -1 in wanted:
        problem = f"{count} elements do not divide by {known}, so no size can stand for the -1."
    else:
        problem = f"There are {count} elements, and {wanted} holds {known}."
    fix = "take the sizes from the tensor's own `shape`."
    if len(wanted) == 2 < len(shape) and axis is None:
        fix += f" `flatten(1)` keeps the batch, and gives {(shape[0], math.prod(shape[1:]))}."
    elif axis is not None or len(wanted) > len(shape) > 1:
        fix += " The number of heads must divide d_model."
    return Note(lined_up([("tensor", shape, axis), ("wanted", wanted)]), problem, fix, 4)


@explains({"cat", "stack"})
def pieces_differ(call: Call, message: str) -> Note | None:
    first = call.source.shape
    if "out of range" in message:
        return None
    along = (
        call.arg(1, "dim", "axis", default=0) % max(len(first), 1) if call.name == "cat" else None
    )
    for i, facts in enumerate(call.operands):
        pairs = enumerate(zip(first, facts.shape, strict=False))
        axis = next((a for a, (one, other) in pairs if one != other and a != along), None)
        if len(facts.shape) != len(first):
            axis, problem = None, "Every piece must have the same number of axes."
            fix = "add the missing axis with `unsqueeze`, or slice with `i : i + 1` to keep it."
        elif axis is not None:
            save = "" if along is None else f" but axis {along}"
            problem = f"The pieces must agree on every axis{save}, and differ at axis {axis}."
            fix = f"pad them to one size, or join them along axis {axis} with `cat`."
        else:
            continue
        rows = lined_up([("piece 0", first), (f"piece {i}", facts.shape, axis)])
        return Note(rows, problem, fix, 3, _dropped_axis(call) if axis is None else None)
    return None


@explains({"gather", "scatter", "take_along_dim"})
def index_has_another_rank(call: Call, message: str) -> Note | None:
    source, index = (facts.shape for facts in call.operands[:2])
    if len(source) == len(index):
        return None
    problem = f"The index of `{call.name}` needs as many axes as the tensor, {len(source)}."
    fix = "add the picked axis to the index, as in `index.unsqueeze(-1)`."
    return Note(lined_up([("tensor", source), ("index", index)]), problem, fix, 3)


def _dropped_axis(call: Call) -> Step | None:
    """The reduction or integer index that left an operand with fewer axes, unless a squeeze did."""
    if any(facts.squeezed for facts in call.operands):
        return None
    facts = min(call.operands, key=lambda facts: len(facts.shape))
    step = facts.reduction.step if facts.reduction else facts.made
    drops = step and step.name in ("getitem", "select", "squeeze", "flatten")
    return (
        step if step and (facts.reduction or drops) and len(step.after) < len(step.before) else None
    )


@explains()
def axis_is_missing(call: Call, message: str) -> Note | None:
    if not call.operands or not _MISSING_AXIS.search(message):
        return None
    operands = call.operands[:1] if call.name in ("getitem", "setitem") else call.operands[:3]
    rank, labels = len(call.source.shape), operand_labels(len(operands))
    rows = lined_up([(label, facts.shape) for label, facts in zip(labels, operands, strict=True)])
    problem = f"The tensor has {rank} {'axis' if rank == 1 else 'axes'}"
    if call.name in ("unsqueeze", "stack"):
        problem += f", so a new one can go at {-rank - 1} to {rank}."
    else:
        problem += f", numbered {-rank} to {rank - 1}." if rank else "."
    if asked := re.search(r"but got (-?\d+)\)", message):
        problem += f" There is no axis {asked[1]}."
    otherwise = _OTHER_FIXES.get(call.name, "count from the end, with `dim=-1`")
    fix = f"add the missing axis with `unsqueeze`, or {otherwise}."
    step = _dropped_axis(call)
    if step is not None and step.name == "squeeze":
        fix = f"give `squeeze` only the axis that is to go. Otherwise, {fix}"
    return Note(rows, problem, fix, 3, step)
