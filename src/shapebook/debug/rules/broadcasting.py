"""Broadcasts that nobody asked for."""

from collections.abc import Iterator
from itertools import permutations
from types import FrameType

import torch

from shapebook.debug.axes import misplaced, role, same
from shapebook.debug.calls import (
    BROADCASTING,
    COMPARISONS,
    LOGICAL,
    PAIRED_LOSSES,
    PRODUCTS,
    REDUCTIONS,
    Call,
    names,
)
from shapebook.debug.facts import Facts
from shapebook.debug.findings import Finding, withdraw
from shapebook.debug.layout import reduced_dims
from shapebook.debug.rules.registry import rule


def _unequal_ranks(call: Call) -> Iterator[tuple[Facts, Facts]]:
    """Each pair of operands, the lower rank first, that broadcasting lines up from the right."""
    for small, large in permutations(call.operands, 2):
        if 0 < len(small.shape) < len(large.shape):
            yield small, large


def _spare_axis(column: Facts, vector: Facts) -> int | None:
    """The size-1 axis without which the shapes are equal, if it makes the result outgrow both."""
    shape = column.shape
    for i in range(len(shape) - 1, 0, -1):
        if shape[i] == 1 and shape[:i] + shape[i + 1 :] == vector.shape and max(shape[:i]) > 1:
            return i
    return None


def _made_by(facts: Facts, *operations: str) -> bool:
    return facts.reduction is not None and facts.reduction.step.name in operations


def _verdict(call: Call, column: Facts, vector: Facts, spare: int) -> str:
    """Whether all pairs were "meant", an "accident", or "unclear" until the result is used."""
    part, tensor = column.axes[spare][0], call.tensors[call.operands.index(column)]
    is_view_of_vector = column.made is None and tensor._base is not None and tensor._base.ndim == 1
    if column.is_range and vector.is_range:
        return "meant"
    if vector.is_range and call.name in (COMPARISONS | {"pow"}) - {"eq", "ne"}:
        return "meant"  # positions against lengths, or a table of powers
    is_alike = column.origin == vector.origin or (part.step and _made_by(vector, part.step.name))
    if part.role == "kept" and is_alike:
        return "meant"  # the squared norms in a table of distances
    if vector.is_range and call.name == "add" and not call.result.is_floating_point():
        return "unclear"  # a window of indices after each start
    is_error = call.name == "sub" and len({t.requires_grad for t in call.tensors}) == 2
    if part.role == "inserted" and part.step and call.place.contains(part.step.place):
        return "unclear" if is_error else "meant"
    if part.role == "inserted" or is_view_of_vector:
        if column.origin == vector.origin and column.made and column.made.name != "clone":
            return "meant"
        if any(tensor._base is other for other in call.tensors):
            return "meant"
        is_prediction = is_error and tensor.is_leaf and not all(t.is_leaf for t in call.tensors)
        is_score = _made_by(vector, "argmax") and not column.is_range
        return "accident" if is_score or (is_prediction and spare == 1) else "unclear"
    if spare < len(column.shape) - 1:
        is_masks = call.name in LOGICAL | {"masked_fill"}
        return "meant" if is_masks else "accident" if _same_batch(column, vector) else "unclear"
    is_one_hot = call.name == "eq" and vector.made is not None and vector.made.name == "arange"
    return "unclear" if is_one_hot or (vector.is_range and call.name == "mul") else "accident"


def _same_batch(column: Facts, vector: Facts) -> bool:
    return same(column.axes[0], vector.axes[0])


@rule(BROADCASTING)
def column_against_vector(call: Call) -> Finding | None:
    for vector, column in _unequal_ranks(call):
        spare = _spare_axis(column, vector)
        if spare is None or (verdict := _verdict(call, column, vector, spare)) == "meant":
            continue
        result = tuple(torch.broadcast_shapes(column.shape, vector.shape))
        finding = call.finding(
            "column-vector",
            f"{column.shape} and {vector.shape} broadcast to {result}: every element of one meets "
            "every element of the other, not only its partner.",
            f"make the shapes equal, with `squeeze({spare})` on the {column.shape} tensor or "
            f"`unsqueeze({spare})` on the {vector.shape} one. If all pairs are meant, add the "
            "axis on this line, as in `a[:, None] - b`.",
            chapter=1,
        )
        if verdict == "accident":
            call.out.unless_table = finding
            return finding
        call.out.if_totalled = finding
    return None


@rule(PRODUCTS | names("linear softmax log_softmax logsumexp min amin argmin argsort topk"))
def all_pairs_used_as_a_table(call: Call) -> None:
    """Searching along one axis, or multiplying by a matrix, needs the pairs."""
    if call.out.shape:
        for facts in call.operands:
            withdraw(facts.unless_table)


@rule(REDUCTIONS | PAIRED_LOSSES)
def all_pairs_totalled(call: Call) -> Finding | None:
    """A table of all pairs that goes straight into one number was a loss or an accuracy."""
    waiting = next((facts.if_totalled for facts in call.operands if facts.if_totalled), None)
    if waiting is None or call.name in PAIRED_LOSSES:
        return waiting
    rank = len(call.source.shape)
    is_total = len(reduced_dims(call)) >= (rank if rank < 4 else rank - 1)
    return waiting if is_total and call.name in ("mean", "sum", "norm", "vector_norm") else None


@rule(PAIRED_LOSSES)
def loss_broadcasts(call: Call) -> Finding | None:
    first, second = call.tensors[:2]
    shapes = tuple(first.shape), tuple(second.shape)
    result = torch.broadcast_shapes(*shapes)
    has_column = any(len(shape) > 1 and shape[-1] == 1 < result[-1] for shape in shapes)
    is_crossed = result.numel() > max(first.numel(), second.numel())
    is_square = len(result) == 2 and result[0] == result[1] and shapes[0] != shapes[1]
    if min(first.numel(), second.numel()) < 2 or not (is_crossed or has_column or is_square):
        return None
    return call.finding(
        "column-vector",
        f"`{call.name}` broadcasts {shapes[0]} and {shapes[1]} to {tuple(result)}, so each "
        "prediction is compared with targets that are not its own.",
        "give both the same shape, for example with `squeeze(-1)` on the column.",
        chapter=1,
    )


@rule(BROADCASTING)
def reduction_without_keepdim(call: Call) -> Finding | None:
    for small, large in _unequal_ranks(call):
        reduction, wrong = small.reduction, misplaced(small.axes, large.axes)
        if reduction is None or wrong is None or role(large.axes[wrong[1]]) == "inserted":
            continue
        if call.name in ("add", "mul") and (reduction.is_product or reduction.lifted):
            continue  # the next matrix-vector product, or a scaling of both rows and columns
        if large.column == small.origin:
            continue  # it has been applied to the rows already
        if large.shape[wrong[1]] == 1 and role(large.axes[wrong[1]]) == "kept":
            continue
        step = reduction.step
        kept = tuple(1 if i in reduction.dims else size for i, size in enumerate(step.before))
        reduction.finding = call.finding(
            "keepdim",
            f"`{step.name}` turned {step.before} into {step.after}. Against {large.shape} that "
            f"lines up from the right, so values that belong to axis {wrong[2]} land on axis "
            f"{wrong[1]}.",
            f"pass `keepdim=True` to `{step.name}`, which gives {kept}.",
            chapter=1,
            earlier=step,
        )
        return reduction.finding
    return None


@rule({"getitem", "unsqueeze", "view", "reshape"})
def reduction_gets_its_axis_back(call: Call) -> None:
    """`A * d * d[:, None]` uses one reduction for both columns and rows, and means to."""
    reduction = call.source.reduction
    if reduction is not None and len(call.out.shape) > len(call.source.shape):
        reduction.lifted = True
        if reduction.finding and reduction.finding.line == call.place.line:
            withdraw(reduction.finding)


@rule(BROADCASTING - {"masked_fill", "where"})
def per_example_values_on_another_axis(call: Call) -> Finding | None:
    for small, large in _unequal_ranks(call):
        wrong = misplaced(small.axes, large.axes)
        if wrong is None or wrong[::2] != (0, 0) or small.reduction or small.marks:
            continue
        if large.shape[wrong[1]] == 1 or large.spread or small.is_range:
            continue
        if large.column == small.origin:
            continue
        if small.made is None or small.made.name in ("matmul", "mv"):
            continue  # no history, or the state of a Markov chain
        padded = small.shape + (1,) * (len(large.shape) - len(small.shape))
        return call.finding(
            "wrong-axis",
            f"The {small.shape} tensor has one entry for each index of axis 0 of the {large.shape} "
            f"one, but shapes line up from the right, so it lands on axis {wrong[1]}.",
            f"add the missing axes at the end with `[..., None]`, to give {padded}.",
            chapter=1,
        )
    return None


@rule(BROADCASTING)
def vmap_keyword(call: Call) -> Finding | None:
    is_batched = torch._C._functorch.is_batchedtensor
    if len(call.tensors) != 2 or is_batched(call.tensors[0]) == is_batched(call.tensors[1]):
        return None
    whole, mapped = sorted(call.tensors, key=is_batched)
    frame: FrameType | None = call.frame
    while frame is not None and frame.f_code.co_name != "_flat_vmap":
        frame = frame.f_back
    if frame is None or whole.shape != (frame.f_locals["batch_size"], *mapped.shape):
        return None
    for keyword, value in frame.f_locals["kwargs"].items():
        if value is whole:
            return call.finding(
                "vmap-keyword",
                f"vmap maps positional arguments only, so each example of shape "
                f"{tuple(mapped.shape)} meets the whole of `{keyword}`, {tuple(whole.shape)}.",
                f"pass `{keyword}` by position.",
                chapter=5,
            )
    return None
