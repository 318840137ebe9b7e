"""A `view` or `reshape` doing the work of a transpose."""

import math

from shapebook.debug.axes import Axes, blocks, parts, regroup, role
from shapebook.debug.calls import RECURRENT, Call, names
from shapebook.debug.facts import Facts
from shapebook.debug.findings import Finding, Shape, withdraw
from shapebook.debug.layout import reduced_dims
from shapebook.debug.rules.registry import rule

_VIEWS = names("view reshape view_as reshape_as unflatten")
_NEVER_MOVES = "A reshape keeps the elements in order and never moves an axis"


def _sizes(axes: Axes) -> Shape:
    return tuple(part.size for part in parts(axes))


def _only_merges(source: Facts, shape: Shape) -> bool:
    """Whether `shape` just groups the known parts of the source differently."""
    return all(len(new) == 1 for _, new in blocks(_sizes(source.axes), shape))


def _only_splits(source: Facts, shape: Shape) -> bool:
    """Whether just the last axis is split, and has no known parts that this could disturb."""
    return shape[: len(source.shape) - 1] == source.shape[:-1] and len(parts(source.axes[-1:])) < 2


def _is_comparable(call: Call) -> bool:
    count = call.tensors[0].numel()
    return count > 1 and count == call.result.numel()


def _moved(call: Call, before: Shape) -> tuple[Shape, Shape, int] | None:
    """A run of sizes that is cut afresh, with a size that turns up again in another place."""
    for old, new in blocks(before, call.out.shape):
        if len(old) == 1 or len(new) == 1:
            continue
        for size in old:
            if size in new and not _is_coincidence(call, old, new, size):
                return old, new, size
    return None


def _is_coincidence(call: Call, old: Shape, new: Shape, size: int) -> bool:
    """Whether splitting one axis and merging the others gave a piece of this size by chance."""
    source, after = call.source, call.out.shape
    if regroup(source.axes, after) is None:
        return False
    if sorted(old) == sorted(new) and len(after) == 2:  # as in view(-1, group)
        return old[-1] % new[-1] == 0 and call.name != "unflatten" and call.sizes()[0] == -1
    if sorted(old) == sorted(new):  # as in view(length, batch * heads, d_head)
        return len(old) == 2 and call.place.multiplies
    if len(new) == 2 and new[0] == size == old[-1]:  # as in permute(0, 2, 3, 1).reshape(n, -1, 4)
        return source.reordered is not None
    if len(new) == 2 and new[-1] == size and old[-1] % size == 0:  # as in view(-1, group)
        is_channels = source.shape[0] != size == source.shape[1] and not source.reordered
        return role(source.axes[-1]) == "features" or not is_channels
    return len(old) == 2 and old[-1] == size and after[0] == size not in new[1:]


def _moved_axis_finding(call: Call, old: Shape, new: Shape, size: int) -> Finding:
    before, after = call.source.shape, call.out.shape
    what = f"`{call.name}` turns {before} into {after}. {_NEVER_MOVES}, so"
    if sorted(old) == sorted(new):
        return call.finding(
            "axes-swapped",
            f"{what} the sizes {old} change places but the elements do not follow them.",
            _swap_fix(call),
            chapter=4,
        )
    if call.source.made and call.source.made.name in RECURRENT and len(after) == 2:
        return call.finding(
            "axes-swapped",
            f"{what} each row mixes the states of several examples.",
            f"put the batch first: `.transpose(0, 1).reshape{after}`.",
            chapter=4,
        )
    if new[1:] == (size, after[-1]) and old[-1] > new[-1] and old[-1] % new[-1] == 0:
        right = (*after[:-3], size, new[0], new[2])
        is_plain = len(old) == 2
        return call.finding(
            "heads-split",
            f"{what} each head gets a run of whole tokens, not its share of every "
            "token's features.",
            f"split the features, then move the heads: `.view{right}.transpose(-3, -2)`."
            if is_plain
            else "split the features first, then move the heads with `transpose`.",
            chapter=6,
        )
    if old[1:] == (size, before[-1]) and new[-1] % old[-1] == 0 and new[-2] == size:
        return call.finding(
            "heads-merge",
            f"{what} each of the {size} rows is a run of one head's tokens, not one token's heads.",
            f"put the heads beside their features first: `.transpose(-3, -2).reshape{after}`."
            if len(new) == 2
            else "give the heads an axis of their own, `transpose` it past the tokens, then merge.",
            chapter=6,
        )
    return call.finding(
        "axes-swapped",
        f"{what} the axis of size {size} in the result is not the one that went in.",
        "move that axis with `transpose` or `permute`, and use the reshape only to split or merge "
        "neighbouring axes.",
        chapter=4,
    )


def _swap_fix(call: Call) -> str:
    before, after = call.source.shape, call.out.shape
    copies = next((part for part in parts(call.source.axes) if part.role == "copies"), None)
    if copies and copies.step and copies.step.name == "repeat":
        return "`repeat` tiles the whole axis; `repeat_interleave` keeps a row's copies together."
    if sorted(before) != sorted(after) or len(set(before)) < len(before):
        return "reorder the axes with `transpose` or `permute`."
    return f"`.permute{tuple(before.index(size) for size in after)}` moves the axes."


@rule(_VIEWS)
def axis_moved_by_view(call: Call) -> Finding | None:
    source, after = call.source, call.out.shape
    if _only_splits(source, after) or not _is_comparable(call) or _only_merges(source, after):
        return None
    moved = _moved(call, source.shape) or _moved(call, _sizes(source.axes))
    if moved is None or (source.is_skewed and sorted(moved[0]) == sorted(moved[1])):
        return None
    finding = _moved_axis_finding(call, *moved)
    if regroup(source.axes, after) is not None:
        call.out.provisional = finding
    return finding


@rule(_VIEWS | names("mean var std var_mean std_mean amax"))
def regrouping_was_meant(call: Call) -> None:
    """Grouping elements for their statistics can look like a moved axis, if two sizes are equal."""
    source = call.source
    if source.provisional is None or source.stage is not None or source.made is None:
        return
    if call.name in _VIEWS:
        is_meant = call.out.shape == source.made.before
    else:
        is_swap = sorted(source.made.before) == sorted(source.shape)
        is_meant = not is_swap and reduced_dims(call) == (len(source.shape) - 1,)
    if is_meant:
        withdraw(source.provisional)


@rule(_VIEWS | {"flatten"})
def heads_merged_into_tokens(call: Call) -> Finding | None:
    """With as many heads as tokens, only the history shows that the transpose is missing."""
    before, after = call.source.shape, call.out.shape
    if call.source.stage != "attended" or len(before) != 4 or not 1 < before[1] == before[2]:
        return None
    if after != (before[0], before[1], before[2] * before[3]):
        return None
    return _moved_axis_finding(call, before[1:], after[1:], before[2])


@rule(_VIEWS)
def patches_by_view(call: Call) -> Finding | None:
    before, after = call.source.shape, call.out.shape
    if len(before) < 4 or len(after) != 3 or before[0] != after[0] or not _is_comparable(call):
        return None
    channels, (count, width) = before[1], after[1:]
    side = math.isqrt(width // channels)
    if side < 2 or count < 4 or channels * side * side != width or _only_merges(call.source, after):
        return None
    if len(before) == 4 and (before[2] % side or before[3] % side):
        return None
    call.out.provisional = call.finding(
        "patches",
        f"`{call.name}` turns {before} into {after}. {_NEVER_MOVES}, so each of the {count} rows "
        f"is a run of memory, not a {side} by {side} patch with all its channels.",
        "split the height and the width, `permute` to (batch, rows, columns, channels, patch, "
        "patch), and only then merge.",
        chapter=4,
    )
    return call.out.provisional
