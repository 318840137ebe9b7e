"""Where each axis of a result comes from, for every family of operations."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from shapebook.debug import equations
from shapebook.debug.axes import Axes, Axis, Part, fresh, regroup, role
from shapebook.debug.calls import BROADCASTING, REDUCTIONS, RESHAPES, Call, names
from shapebook.debug.findings import Step

Layout = Callable[[Call, Step], Axes | None]
LAYOUTS: dict[str, Layout] = {}
REORDERS = names("transpose permute movedim t T mT H mH")


def layout(operations: Iterable[str]) -> Callable[[Layout], Layout]:
    def register(function: Layout) -> Layout:
        LAYOUTS.update(dict.fromkeys(operations, function))
        return function

    return register


def result_axes(call: Call, step: Step) -> Axes:
    """The axes of the result. Any that cannot be traced to an operand are new."""
    axes = LAYOUTS.get(call.name, _same_places)(call, step) if 0 not in step.after else None
    return axes if axes is not None and len(axes) == len(step.after) else fresh(step.after)


def _same_places(call: Call, step: Step) -> Axes | None:
    if not call.tensors or len(step.before) != len(step.after):
        return None
    if step.before == step.after:
        return call.source.axes
    sizes = zip(call.source.axes, step.before, step.after, strict=True)
    return tuple([axis if old == new else (Part(new),) for axis, old, new in sizes])


def _aligned(
    call: Call, operands: list[tuple[Axes, tuple[int, ...]]], shape: tuple[int, ...]
) -> Axes:
    """Line operands up from the right. Each axis comes from the first that is not stretched."""
    result: list[Axis] = []
    for index in range(-len(shape), 0):
        full = [a[index] for a, s in operands if len(s) >= -index and s[index] == shape[index]]
        result.append(full[0])
        call.pairs += [(full[0], other) for other in full[1:]]
    return tuple(result)


@layout(BROADCASTING)
def _broadcast(call: Call, step: Step) -> Axes | None:
    if len(call.tensors) == 1:
        return call.source.axes
    operands = call.operands[::-1] if call.name == "where" else call.operands
    return _aligned(call, [(facts.axes, facts.shape) for facts in operands], step.after)


def reduced_dims(call: Call) -> tuple[int, ...]:
    rank = call.tensors[0].ndim
    dim = call.arg(2 if call.name in ("norm", "vector_norm", "quantile") else 1, "dim", "axis")
    if dim is None and call.name == "mode":
        dim = -1
    if dim is None or isinstance(dim, bool) or dim == () or rank == 0:
        return tuple(range(rank))
    return tuple(sorted(d % rank for d in ([dim] if isinstance(dim, int) else dim)))


@layout(REDUCTIONS)
def _reduce(call: Call, step: Step) -> Axes:
    dims, axes = reduced_dims(call), call.source.axes
    if len(step.after) < len(axes):
        return tuple([axis for i, axis in enumerate(axes) if i not in dims])
    return tuple([(Part(1, "kept", step),) if i in dims else a for i, a in enumerate(axes)])


@layout(RESHAPES | {"squeeze"})
def _reshape(call: Call, step: Step) -> Axes | None:
    if step.before == step.after:
        return call.source.axes
    if call.tensors[0].numel() != call.result.numel():  # a view as another dtype
        return None
    return regroup(call.source.axes, step.after, step)


@layout({"unsqueeze"})
def _unsqueeze(call: Call, step: Step) -> Axes:
    axes, at = call.source.axes, call.arg(1, "dim", "axis") % len(step.after)
    return (*axes[:at], (Part(1, "inserted", step),), *axes[at:])


@layout(REORDERS)
def _reorder(call: Call, step: Step) -> Axes | None:
    order = list(range(len(step.before)))
    if call.name in ("t", "T", "H"):
        order.reverse()
    elif call.name == "permute":
        order = list(call.sizes())
    elif call.name == "movedim":
        source, destination = call.arg(1, "source"), call.arg(2, "destination")
        if not isinstance(source, int):
            return None
        order.insert(destination % len(step.before), order.pop(source))
    elif order:
        i, j = call.arg(1, "dim0", "axis0", default=-2), call.arg(2, "dim1", "axis1", default=-1)
        order[i], order[j] = order[j], order[i]
    axes = call.source.axes
    return tuple([axes[i] for i in order])


@layout({"getitem"})
def _index(call: Call, step: Step) -> Axes | None:
    index, waiting = call.index, list(call.source.axes)
    if isinstance(index[0], Tensor) and len(index) == 1 and index[0].dtype != torch.bool:
        return (*call.memory[index[0]].axes, *waiting[1:])
    if not all(i is None or i is ... or type(i) in (int, slice) for i in index):
        return None
    result: list[Axis] = []
    for item in index:
        if item is None:
            result.append((Part(1, "inserted", step),))
        elif item is ...:
            count = len(step.before) - sum(i is not None and i is not ... for i in index)
            result += [waiting.pop(0) for _ in range(count)]
        elif isinstance(item, slice):
            axis, size = waiting.pop(0), step.after[len(result)]
            whole = item.start is None and item.stop is None and item.step is None
            result.append(axis if whole else (Part(size, "slice"),))
        else:
            waiting.pop(0)
    return (*result, *waiting)


@layout({"select", "unbind"})
def _select(call: Call, step: Step) -> Axes:
    axes = list(call.source.axes)
    del axes[call.arg(1, "dim", default=0)]
    return tuple(axes)


@layout({"stack"})
def _stack(call: Call, step: Step) -> Axes:
    axes, at = call.source.axes, call.arg(1, "dim", "axis", default=0) % len(step.after)
    return (*axes[:at], (Part(step.after[at]),), *axes[at:])


@layout({"cat"})
def _cat(call: Call, step: Step) -> Axes | None:
    """Equal batches, one after another, make an axis of two parts."""
    is_equal = all(facts.shape == step.before for facts in call.operands)
    if not is_equal or len(step.before) < 2 or step.before[0] in (1, step.after[0]):
        return _same_places(call, step)
    first, *others = call.source.axes
    return ((Part(len(call.operands)), *first), *others)


@layout({"expand", "repeat", "repeat_interleave"})
def _copies(call: Call, step: Step) -> Axes | None:
    added = len(step.after) - len(step.before)
    if added < 0 or (call.name == "repeat_interleave" and len(call.tensors) > 1):
        return None
    result: list[Axis] = [(Part(n, "copies" if n > 1 else "inserted", step),) for n in step.after]
    for i, (axis, old) in enumerate(zip(call.source.axes, step.before, strict=True), added):
        copies = (Part(step.after[i] // old, "copies", step),)
        if step.after[i] == old:
            result[i] = axis
        elif old > 1:
            result[i] = axis + copies if call.name == "repeat_interleave" else copies + axis
    return tuple(result)


@layout({"matmul", "mm", "bmm", "mv"})
def _product(call: Call, step: Step) -> Axes:
    left, right = call.operands
    call.pairs.append((left.axes[-1], right.axes[-min(2, len(right.axes))]))
    own = left.axes[-2:-1] + (right.axes[-1:] if len(right.axes) > 1 else ())
    batches = [(facts.axes[:-2], facts.shape[:-2]) for facts in (left, right)]
    return _aligned(call, batches, step.after[: len(step.after) - len(own)]) + own


@layout({"outer", "cdist"})
def _all_pairs(call: Call, step: Step) -> Axes:
    left, right = (facts.axes for facts in call.operands)
    return left + right if call.name == "outer" else (*left[:-1], right[-2])


@layout({"vecdot"})
def _row_products(call: Call, step: Step) -> Axes:
    axes = list(call.source.axes)
    del axes[call.kwargs.get("dim", -1)]
    return tuple(axes)


@layout({"einsum"})
def _einsum(call: Call, step: Step) -> Axes:
    inputs, output = equations.read(call)
    found: dict[str, Axis] = {}
    for labels, facts in zip(inputs, call.operands, strict=True):
        for label, axis, size in zip(labels, facts.axes, facts.shape, strict=True):
            if size > 1:
                call.pairs.append((found.setdefault(label, axis), axis))
    return tuple([found.get(label) or (Part(1),) for label in output])


@layout({"linear"})
def _linear(call: Call, step: Step) -> Axes:
    return (*call.source.axes[:-1], (Part(step.after[-1], "features"),))


@layout({"embedding", "one_hot"})
def _embedding(call: Call, step: Step) -> Axes:
    return (*call.source.axes, (Part(step.after[-1], "features"),))


@layout({"sdpa"})
def _attention(call: Call, step: Step) -> Axes:
    return (*call.source.axes[:-1], call.memory[call.arg(2, "value")].axes[-1])


@layout({"arange", "linspace", "logspace"})
def _range(call: Call, step: Step) -> Axes:
    return ((Part(step.after[0], "range"),),)


def is_position_table(table: Tensor, axes: Axes) -> bool:
    """Whether a tensor added to every example looks like one row for each position."""
    if table.ndim < 2 or table.shape[:-2] not in ((), (1,)) or table.shape[-2] == 1:
        return False
    return isinstance(table, torch.nn.Parameter) or role(axes[-2]) in ("range", "slice")
